// Fits the page into Airflow's frame, when it is in one.

const framed = parent !== window;

/** Outside the frame, the stylesheet follows the system. */
export function followTheme() {
  if (!framed) return;
  const theirs = parent.document.documentElement;
  const copy = () => (document.documentElement.style.colorScheme = theirs.classList.contains("dark") ? "dark" : "light");
  new MutationObserver(copy).observe(theirs, { attributeFilter: ["class"] });
  copy();
}

/** A plain link would open a second Airflow inside the frame, so a DAG's link goes to Airflow's router. */
export function routeDagLinks() {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("a[data-dag]");
    if (!framed || !link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new parent.PopStateEvent("popstate"));
  });
}
