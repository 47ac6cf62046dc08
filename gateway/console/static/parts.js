// The pieces that the views share.

import { h } from "./dom.js";

const TONES = {
  good: ["bound", "ready", "running", "passed", "delivered", "live", "active"],
  bad: ["down", "dead", "critical", "stopped", "restarting", "unassigned", "undelivered", "rejected", "expired"],
  busy: ["scheduled", "accepted", "sent", "info"],
  quiet: ["disabled", "suspended", "cancelled", "standby", "skipped", "left", "connecting"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "warn";
export const badge = (state, label = state) => h(`span.badge.${toneOf(state)}`, label);
export const empty = (...words) => h("p.empty", words);
export const dagLink = (dag, label = dag) => h("a", { href: `../dags/${dag}`, "data-dag": "" }, label);
export const card = (title, ...body) => h("section.card", h("div.heading", h("h2", title)), body);

export const tile = (label, value, note, tone = "") =>
  h(`div.card.tile.${tone}`, h("span.label", label), h("strong", value), h("span.note", note));

/** A heading that begins with `#` makes its column one of numbers. A row is a list of cells. */
export function table(headings, rows, rowAttributes = () => ({})) {
  const kind = (column) => (headings[column].startsWith("#") ? ".number" : "");
  const head = headings.map((text, column) => h(`th${kind(column)}`, text.replace(/^#/, "")));
  const body = rows.map((cells, index) =>
    h("tr", rowAttributes(index), cells.map((cell, column) => h(`td${kind(column)}`, [cell]))),
  );
  return h("div.scroll", { tabindex: 0 }, h("table", h("thead", h("tr", head)), h("tbody", body)));
}
