// Who changed the configuration and how, and who held, cancelled, resent or replayed what.

import { actionButton } from "./acting.js";
import { link } from "./address.js";
import { h } from "./dom.js";
import { instant, whole } from "./format.js";
import { field, loaded, panel, searchForm } from "./panels.js";
import { empty, table } from "./parts.js";
import { wrapped } from "./peer.js";

export function historyPage({ entry, before }) {
  const form = searchForm({ view: "history" }, "Find", field("Only changes to", "entry", { type: "search", placeholder: "A name" }));
  const render = ({ versions, older }) => [
    versions.length ? versions.map(version) : empty("No change is recorded."),
    older && h("p.foot", link({ view: "history", entry, before: older }, "Older")),
  ];
  return h(
    "div.halves",
    panel("Configuration", [form, loaded("history", { entry, before }, 10_000, render)]),
    panel("Actions on messages", loaded("incidents", {}, 15_000, actions)),
  );
}

function version({ version: number, at, author, way, note, changed, changes }) {
  const change = ({ action, section, name, details }) =>
    h("li", `${action} ${section.replace(/s$/, "")} `, h("strong", name), details.length > 0 && h("ul", details.map((detail) => h("li", detail))));
  return h(
    "div.finding",
    { "data-version": number },
    h("div.name", h("strong", `Version ${number}`), h("span.note", `${instant(at)} UTC, ${author}, by ${way}`), h("div.buttons", actionButton("rollback", "Roll back to this…", { version: String(number) }))),
    note && h("p", note),
    changed ? h("ul.changes", changes.map(change)) : h("p.note", "No entry changed, only the topics' layout or the format."),
    changed > changes.length && h("p.note", `And ${whole(changed - changes.length)} more: see `, h("code", `heliograph config diff ${number - 1} ${number}`)),
  );
}

function actions({ actions: rows }) {
  const cells = (row) => [row.action, wrapped([row.selection, row.reason && h("p.note", row.reason)]), wrapped([row.author, h("p.note", instant(row.at))])];
  return rows.length ? table(["Action", "Of", "By, at (UTC)"], rows.map(cells)) : empty("Nothing was held, cancelled, resent or replayed.");
}
