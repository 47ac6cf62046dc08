// Cards that each load their own part of a view, so that one slow or failed source leaves the others standing.

import { address, fill, link, submitTo } from "./address.js";
import { poll } from "./api.js";
import { h, show } from "./dom.js";
import { whole } from "./format.js";
import { empty } from "./parts.js";

let running = [];

/** Like `poll`, until another view is opened. */
export function watch(path, parameters, everyMs, changed) {
  running.push(poll(path, () => parameters, everyMs, changed));
  return running.at(-1);
}

export function stopWatching() {
  for (const feed of running) feed.stop();
  running = [];
}

/** An element that shows `render(data)`, or why it cannot. */
export function loaded(path, parameters, everyMs, render) {
  const body = h("div", h("p.empty", { "aria-busy": "true" }, "Loading…"));
  watch(path, parameters, everyMs, ({ data, failure }) => show(body, failure ? h("p.empty.bad", failure.message) : render(data)));
  return body;
}

export const panel = (title, body, ...extras) => h("section.card", { "aria-label": title }, h("div.heading", h("h2", title), extras), body);

export const field = (label, name, attributes = {}) => h("label", label, h("input", { name, maxlength: 100, autocomplete: "off", ...attributes }));

/** A form whose fields go into the address, beside the `fixed` values. */
export function searchForm(fixed, button, ...fields) {
  const form = submitTo(h("form.controls", fields, h("button", button)), fixed);
  fill(form, address());
  return form;
}

/** The links to the neighbouring pages of a list. */
export function pager({ start, size, total, rows }) {
  if (total <= size) return null;
  const to = (place, label) => link({ ...address(), start: place }, label);
  return h(
    "p.foot.pager",
    `${whole(start + 1)} to ${whole(start + rows.length)} of ${whole(total)}`,
    start > 0 && to(Math.max(0, start - size), "Previous"),
    start + size < total && to(start + size, "Next"),
  );
}

const plain = (value) =>
  Array.isArray(value)
    ? value.join(", ")
    : value?.constructor === Object
      ? Object.entries(value).map(([key, inner]) => `${key} ${plain(inner)}`).join("; ")
      : String(value ?? "none");

/** Keys of the configuration with their values, under the names that the file has. */
export function keys(values, none) {
  const entries = Object.entries(values);
  return entries.length ? h("dl.keys", entries.map(([key, value]) => [h("dt", key), h("dd", plain(value))])) : empty(none);
}
