// Revenue, cost and margin: month by month, and one month by customer, provider and country.

import { actionButton } from "./acting.js";
import { customerLink, link, providerLink } from "./address.js";
import { stackedBars } from "./charts.js";
import { h } from "./dom.js";
import { day, instant, money, whole } from "./format.js";
import { loaded } from "./panels.js";
import { badge, card, empty, table, tile } from "./parts.js";

const NAMES = { customer: customerLink, provider: providerLink, country: (code) => code };
const FIGURES = ["#Revenue", "#Cost", "#Margin"];

const amount = (value, currency) => (value === null ? "no rate" : `${money(value)} ${currency}`.trim());
const figures = (row) => [amount(row.revenue, row.currency), amount(row.cost, row.currency), h(row.margin < 0 ? "span.reason.bad" : "span", amount(row.margin, row.currency))];
const thisMonth = () => day(Date.now()).slice(0, 7);

export const moneyPage = ({ month }) => loaded("money", { month }, 30_000, (found) => h("div.stack", sections(found)));

function sections({ months, chosen }) {
  const make = actionButton("monthly_invoices", "Bring this month up to date…", { month: thisMonth() });
  const state = chosen && [badge(chosen.closed ? "passed" : "info", chosen.closed ? "closed" : "draft"), h("span.note", `as of ${instant(chosen.as_of)} UTC`)];
  const head = h("div.title", h("h2", chosen?.month ?? "Money"), state, h("div.buttons", make));
  if (!chosen) return [head, h("div.card", empty(months.length ? "That month has no figures." : "No month has been invoiced yet."))];
  const totals = months.find((one) => one.month === chosen.month).totals;
  return [
    head,
    chosen.warnings.slice(0, 5).map((warning) => h("p.banner.warn", warning)),
    h("div.tiles", totals.map(tiles)),
    h("div.thirds", charts(months), card("By month", monthTable(months))),
    chosen.losing.length > 0 && card("Routes that lose money", losing(chosen.losing)),
    h("div.thirds.wide", Object.entries(chosen.by).map(([key, page]) => card(`By ${key}`, ranking(key, page)))),
  ];
}

const tiles = (row) => [
  tile("Revenue", amount(row.revenue, row.currency), "charges less refunds"),
  tile("Cost", amount(row.cost, row.currency), `${whole(row.segments)} segments`),
  tile("Margin", amount(row.margin, row.currency), `${whole(row.messages)} messages`, row.margin < 0 ? "bad" : ""),
];

/** One for each currency. A bar's height is the revenue, or the cost where that is higher. */
function charts(newestFirst) {
  const months = newestFirst.toReversed();
  return [...new Set(months.flatMap((one) => one.totals.map((row) => row.currency)))].map((currency) => {
    const rows = months.map((one) => one.totals.find((row) => row.currency === currency) ?? { revenue: 0, cost: 0, margin: 0 });
    const series = {
      pending: rows.map((row) => Math.max(0, Math.min(row.cost, row.revenue))),
      delivered: rows.map((row) => Math.max(0, row.revenue - row.cost)),
      failed: rows.map((row) => Math.max(0, row.cost - row.revenue)),
    };
    const tips = rows.map((row, x) => `${months[x].month}\nRevenue ${money(row.revenue)}\nCost ${money(row.cost)}`);
    const title = `Cost and margin by month ${currency && `in ${currency}`}`;
    const legend = h("div.legend.padded", h("span.pending", "Cost"), h("span.delivered", "Margin"), h("span.failed", "Loss"));
    return card(title, legend, stackedBars(series, tips, title, { ends: [months[0].month, months.at(-1).month] }));
  });
}

function monthTable(months) {
  const rows = months.flatMap(({ month, totals }) => {
    const name = () => link({ view: "money", month }, month);
    return totals.length ? totals.map((row) => [name(), ...figures(row)]) : [[name(), "", "", ""]];
  });
  return h("div.tall", table(["Month", ...FIGURES], rows));
}

const losing = (rows) =>
  table(["Customer", "Provider", "Country", ...FIGURES], rows.map((row) => [customerLink(row.customer), providerLink(row.provider), row.country, ...figures(row)]));

function ranking(key, { rows, total }) {
  if (!total) return empty("Nothing was sent.");
  return [
    table(["Name", ...FIGURES], rows.map((row) => [NAMES[key](row[key]) || "none", ...figures(row)])),
    total > rows.length && h("p.foot", `${whole(total - rows.length)} more are in the month's margin_by_${key}.csv.`),
  ];
}
