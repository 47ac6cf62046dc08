// Charts of the stored daily reports, and their CSV files.

import { get, url } from "./api.js";
import { meter, shareLine, stackedBars } from "./charts.js";
import { byId, h, show } from "./dom.js";
import { count, day, duration, money, percent, share, sum, whole } from "./format.js";
import { card, dagLink, empty, table, tile } from "./parts.js";

const DAY_MS = 86_400_000;
const RANKED = 8;
const form = byId("days");

let asked = null;

export async function openReports() {
  const span = (asked = Object.fromEntries(new FormData(form)));
  const report = await get("reports", span).catch((failure) => failure);
  if (span !== asked) return;
  const files = ["usage", "quality", "exceptions"].map((name) =>
    h("a.button", { href: url(`reports/${name}.csv`, span), download: "" }, `${name}.csv`),
  );
  show(byId("downloads"), report.days?.length > 0 && files);
  if (report instanceof Error) show(byId("report"), h("p.banner.bad", `The report failed. ${report.message}`));
  else if (report.days.length) show(byId("report"), sections(report));
  else show(byId("report"), h("div.card", empty("These days have no report yet. Run ", dagLink("daily_report"), ".")));
}

function sections(report) {
  return [
    report.warnings.map((warning) => h("p.banner.warn", warning)),
    h("div.tiles", tiles(report)),
    h("div.thirds", dailyCharts(report)),
    h("div.thirds", Object.entries(report.by).map(([key, rows]) => card(`By ${key}`, ranking(rows)))),
    exceptions(report.reconciliation),
    card("Quality", quality(report.quality)),
  ];
}

const costs = (row) => Object.entries(row.costs).map(([currency, cost]) => `${money(cost)} ${currency}`.trim()).join(" + ");

function tiles({ totals, days, reconciliation: { outcomes, in_flight, exception_count } }) {
  const unpriced = totals.unpriced_segments;
  const due = sum(Object.values(outcomes)) + sum(days.map((d) => d.overdue));
  return [
    tile("Messages", whole(totals.messages), `on ${count(days.length, "reported day")}`),
    tile("Segments", whole(totals.segments), "accepted by providers"),
    tile("Cost", costs(totals), unpriced ? `${count(unpriced, "segment")} without a price` : "at the prices in force"),
    tile("Delivered", percent(share(outcomes.delivered ?? 0, due)), `${whole(in_flight)} in flight`),
    exception_count
      ? tile("Reconciliation", count(exception_count, "exception"), "listed below", "bad")
      : tile("Reconciliation", "Balanced", "no exceptions", "good"),
  ];
}

function dailyCharts({ first, last, days, totals }) {
  const reported = new Map(days.map((row) => [row.day, row]));
  const length = (Date.parse(last) - Date.parse(first)) / DAY_MS + 1;
  const dates = Array.from({ length }, (_, index) => day(Date.parse(first) + index * DAY_MS));
  const each = (value, absent = 0) => dates.map((date) => (reported.has(date) ? value(reported.get(date)) : absent));
  const tips = (words) => each(words, "not reported").map((tip, index) => `${dates[index]}\n${tip}`);
  const delivery = (d) => share(d.delivered, d.delivered + d.failed + d.overdue);
  const outcomes = Object.fromEntries(["delivered", "pending", "failed"].map((kind) => [kind, each((d) => d[kind])]));
  const counted = tips((d) => `${whole(d.delivered)} delivered\n${whole(d.pending)} pending\n${whole(d.failed)} failed`);
  const currencies = Object.keys(totals.costs);
  const options = { ends: [first, last] };
  return [
    card("Messages a day", stackedBars(outcomes, counted, "Messages a day", options)),
    ...currencies.map((currency) => {
      const title = currency ? `Cost a day, ${currency}` : "Cost a day";
      const cost = (d) => d.costs[currency] ?? (currencies.length === 1 ? d.costs[""] : "0");
      return card(title, stackedBars({ cost: each((d) => Number(cost(d))) }, tips((d) => money(cost(d))), title, options));
    }),
    card("Delivery rate", shareLine(each(delivery, null), tips((d) => percent(delivery(d))), "Delivery rate", options)),
  ];
}

function ranking(rows) {
  const cells = rows.slice(0, RANKED).map((row) => [
    [row.name || "none", meter(row.messages, rows[0].messages)],
    whole(row.messages),
    costs(row),
  ]);
  return [
    table(["Name", "#Messages", "#Cost"], cells),
    rows.length > RANKED && h("p.foot", `${rows.length - RANKED} more are in usage.csv.`),
  ];
}

function quality(rows) {
  const errors = (row) => Object.entries(row.top_errors).map(([name, number]) => `${name} ${whole(number)}`);
  return table(
    ["Provider", "Country", "#Messages", "#Delivered", "#p50", "#p95", "Top errors"],
    rows.map((row) => [
      row.provider || "none",
      row.country || "none",
      whole(row.messages),
      percent(row.delivery_rate),
      duration(row.p50_ms),
      duration(row.p95_ms),
      h("span.note", errors(row).join(", ")),
    ]),
  );
}

function exceptions({ exceptions: rows }) {
  const cells = rows.map((row) => [h("code", row.id), row.problem, row.detail]);
  return rows.length > 0 && card("Exceptions", table(["Message", "Problem", "Detail"], cells));
}

form.elements.first.value = day(Date.now() - 29 * DAY_MS);
form.elements.last.value = day(Date.now());
form.addEventListener("submit", (event) => {
  event.preventDefault();
  openReports();
});
