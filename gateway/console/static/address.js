// The page's address, which holds all that says what is on screen: the view, its search, and the chosen message.

import { mirrorAddress } from "./airflow.js";
import { h } from "./dom.js";

let changed = () => {};

export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();

/** Bookmarks from before the address had a query name the view after a `#`. */
export const address = () => ({ view: location.hash.slice(1), ...Object.fromEntries(new URLSearchParams(location.search)) });

export const link = (values, ...children) => h("a", { href: `?${queryOf(values)}` }, children);
export const customerLink = (name) => name && link({ view: "customer", name }, name);
export const providerLink = (name) => name && link({ view: "provider", name }, name);

export function go(values) {
  const search = `?${queryOf(values)}`;
  history[search === location.search ? "replaceState" : "pushState"](null, "", search);
  announce();
}

function announce() {
  mirrorAddress();
  changed(address());
}

/** Calls `listener` now, and whenever a link, a form or Back changes the address. */
export function followAddress(listener) {
  changed = listener;
  addEventListener("popstate", announce);
  document.addEventListener("click", (event) => {
    const anchor = event.target.closest('a[href^="?"]');
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(Object.fromEntries(new URLSearchParams(anchor.search)));
  });
  announce();
}

/** Shows the address's values in a form's fields. */
export function fill(form, values) {
  for (const field of form.elements) if (field.name) field.value = values[field.name] ?? "";
}

/** Makes a form put its fields into the address. */
export function submitTo(form, fixed) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go({ ...fixed, ...Object.fromEntries(new FormData(form)) });
  });
  return form;
}
