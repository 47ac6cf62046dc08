// Charts of the stored daily reports, and their CSV files.

import { actionButton } from "./acting.js";
import { fill, submitTo } from "./address.js";
import { url, user } from "./api.js";
import { meter, shareLine, stackedBars } from "./charts.js";
import { byId, h, show } from "./dom.js";
import { count, datesFrom, day, DAY_MS, duration, instant, money, percent, share, sum, whole } from "./format.js";
import { watch } from "./panels.js";
import { card, empty, table, tile } from "./parts.js";

const RANKED = 8;
const form = submitTo(byId("days"), { view: "reports" });

export function openReports({ first = day(Date.now() - 29 * DAY_MS), last = day(Date.now()) }) {
  fill(form, { first, last });
  offerFiles();
  watch("reports", { first, last }, 15_000, ({ data, failure }) => {
    if (failure) return show(byId("report"), h("p.banner.bad", `The report failed. ${failure.message}`));
    const again = (label, from) => actionButton("daily_report", label, { first_day: from, last_day: last });
    const none = () => h("div.card", empty("These days have no report yet. ", again("Make it…", first)));
    return show(byId("report"), data.days.length ? [madeAt(data, again), sections(data)] : none());
  });
}

/** The files are always of the dates in the form, whether or not Show was pressed. */
function offerFiles() {
  const span = Object.fromEntries(new FormData(form));
  const names = [...(user.sees_all ? ["usage"] : []), "quality", "exceptions"];
  const file = (name) => h("a.button.download", { href: url(`reports/${name}.csv`, span), download: "" }, `${name}.csv`);
  show(byId("downloads"), span.first && span.first <= span.last && names.map(file));
}

function madeAt({ incomplete, made_at, days }, again) {
  const cut = ({ day: date, as_of }) => `${date} is incomplete: its report was made at ${instant(as_of)} UTC, and lacks what came later. `;
  const words = incomplete.length ? incomplete.map(cut) : `Each day's report was made at ${instant(made_at)} UTC or later. `;
  const button = again("Run it again…", (incomplete[0] ?? days.at(-1)).day);
  return h(incomplete.length ? "div.banner.warn.made" : "div.made.note", h("span", words), button);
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

function tiles({ totals, days, incomplete, reconciliation: { outcomes, in_flight, exception_count } }) {
  const unpriced = totals.unpriced_segments;
  const due = sum(Object.values(outcomes)) + sum(days.map((d) => d.overdue));
  return [
    tile("Messages", whole(totals.messages), `on ${count(days.length, "reported day")}`),
    tile("Segments", whole(totals.segments), "accepted by providers"),
    user.sees_all && tile("Cost", costs(totals), unpriced ? `${count(unpriced, "segment")} without a price` : "at the prices in force"),
    tile("Delivered", percent(share(outcomes.delivered ?? 0, due)), `${whole(in_flight)} in flight`),
    exception_count
      ? tile("Reconciliation", count(exception_count, "exception"), "listed below", "bad")
      : incomplete.length
        ? tile("Reconciliation", "Incomplete", "no exceptions so far", "warn")
        : tile("Reconciliation", "Balanced", "no exceptions", "good"),
  ];
}

function dailyCharts({ first, last, days, totals }) {
  const reported = new Map(days.map((row) => [row.day, row]));
  const dates = datesFrom(first, last);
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
    ...(user.sees_all ? [costs(row)] : []),
  ]);
  return [
    table(["Name", "#Messages", ...(user.sees_all ? ["#Cost"] : [])], cells),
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

form.addEventListener("input", offerFiles);
