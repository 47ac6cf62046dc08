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

/** Airflow opens a frame at the address that follows its own, but copies ours there only when the frame loads. */
export function mirrorAddress() {
  const [theirs] = (framed && parent.location.pathname.match(/^.*?\/plugin\/heliograph/)) || [];
  if (theirs) parent.history.replaceState(parent.history.state, "", theirs + location.pathname + location.search);
}

/** Takes all data off the screen. Loading the page again then leads to the login, and from there back to this view. */
export function leaveForLogin() {
  if (document.body.classList.contains("logged-out")) return;
  document.body.classList.add("logged-out");
  document.body.replaceChildren("Your Airflow session has ended. Reload the page to log in again.");
  parent.location.reload();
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
