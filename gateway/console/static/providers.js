// The list of providers, and one provider's page.

import { actionButton } from "./acting.js";
import { link, providerLink } from "./address.js";
import { user } from "./api.js";
import { shareLine } from "./charts.js";
import { h, show } from "./dom.js";
import { count, datesFrom, duration, exact, instant, percent, rate, whole } from "./format.js";
import { byUrgency } from "./overview.js";
import { field, keys, loaded, pager, panel, searchForm, watch } from "./panels.js";
import { badge, dagLink, empty, table, toneOf } from "./parts.js";
import { occurrences, queuePanel, tracePanel, wrapped } from "./peer.js";

export function providersPage() {
  const cells = (p) => [providerLink(p.name), badge(p.state), `${p.bound} of ${p.binds}`, whole(p.queued), rate(p.rate), wrapped(p.reason)];
  function render({ picture }) {
    if (!picture) return empty("Waiting for Kafka…");
    if (!picture.providers.length) return empty("No providers yet. Add one with ", dagLink("onboard_provider"), ".");
    return table(["Provider", "State", "#Binds", "#Queued", "#Rate/s", "Why"], byUrgency(picture.providers).map(cells));
  }
  return panel("Providers", loaded("cluster", {}, 3000, render));
}

export function providerPage({ name, q, start }) {
  const [head, binds, settings] = [h("div.title", h("h2", name)), h("div"), h("div")];
  const errors = loaded("activity", { side: "provider", name }, 5000, (data) => occurrences(data, ["error"], "No submit has failed."));
  const sections = h(
    "div.halves",
    h("div.stack", panel("Binds", binds), queuePanel("provider", name), panel("Errors in the last hour", errors), qualityPanel(name), tracePanel("provider", name)),
    h("div.stack", panel("Settings", settings), user.sees_all && pricePanel(name, q, start)),
  );
  watch("cluster", {}, 3000, ({ data }) => {
    const provider = data?.picture?.providers.find((one) => one.name === name);
    show(head, h("h2", name), provider && heading(provider));
  });
  watch("provider", { name }, 3000, ({ data, failure }) => {
    show(binds, failure ? h("p.empty.bad", failure.message) : connections(data));
    if (data) show(settings, keys({ ...data.settings, routes: data.routes.length ? data.routes : null }));
  });
  return [head, sections];
}

function heading({ name, state, reason }) {
  const given = { provider: name };
  return [
    badge(state),
    reason && h(`p.reason.${toneOf(state)}`, reason),
    h(
      "div.buttons",
      link({ view: "history", entry: name }, "History"),
      actionButton("onboard_provider", "Change…", { name }),
      state === "disabled" ? actionButton("resume", "Resume…", given) : actionButton("suspend", "Suspend…", given),
      actionButton("retire_provider", "Retire…", { name }),
    ),
  ];
}

function connections({ connections: rows, outlook }) {
  const times = (row) => [row.down_since && `since ${instant(row.down_since)}`, row.next_try && `next try ${instant(row.next_try)}`];
  const why = (row) => wrapped([row.reason, ...times(row)].filter(Boolean).join("; "));
  const cells = (row) => [row.slot, badge(row.state), row.node, whole(row.queued), why(row)];
  return [table(["Bind", "State", "Node", "#Queued", "Why it is down (UTC)"], rows.map(cells)), outlook && h("p.foot", `Now: ${outlook}.`)];
}

function qualityPanel(name) {
  const cells = (row) => [row.country || "none", whole(row.messages), percent(row.delivery_rate), percent(row.overdue_share), duration(row.delay_s && 1000 * row.delay_s)];
  const live = ({ rows, doubts }) => [
    rows.length
      ? table(["Last 5 minutes", "#Messages", "#Delivered", "#No receipt", "#Receipt delay"], rows.map(cells))
      : h("p.foot", "No receipt has fallen due in the last minutes."),
    doubts.map((doubt) => h("p.foot.warn", `Receipts in doubt: ${doubt}.`)),
  ];
  function daily({ first, last, countries }) {
    const dates = datesFrom(first, last);
    function chart({ country, messages, days }) {
      const shares = dates.map((date) => days[date] ?? null);
      const tips = dates.map((date, x) => `${date}\n${percent(shares[x])} delivered`);
      const title = `${country || "No country"}, ${count(messages, "message")}`;
      return h("div", h("p.note", title), shareLine(shares, tips, `Delivery rate by day: ${title}`, { ends: [first, last] }));
    }
    return countries.length ? h("div.small-charts", countries.map(chart)) : h("p.foot", "No daily report has its traffic yet.");
  }
  return panel("Quality by country", [loaded("provider/quality", { name }, 10_000, live), loaded("provider/days", { name }, 60_000, daily)]);
}

function pricePanel(name, q, start) {
  function render(page) {
    const cells = (row) => [row.destination || "all", row.price === null ? "withdrawn" : exact(row.price), row.since ? instant(row.since) : ""];
    const headings = ["Destination", `#Price ${page.currency ?? ""}`, "From (UTC)"];
    return [page.total ? h("div.tall", table(headings, page.rows.map(cells))) : empty(q ? "No price fits that." : "It has no prices."), pager(page)];
  }
  const form = searchForm({ view: "provider", name }, "Find", field("Prefix, number or country", "q", { type: "search" }));
  return panel("Prices", [form, loaded("provider/prices", { name, q, start }, 0, render)]);
}
