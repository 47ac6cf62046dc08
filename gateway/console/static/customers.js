// The list of customers, and one customer's page.

import { actionButton } from "./acting.js";
import { customerLink, link } from "./address.js";
import { url, user } from "./api.js";
import { h, show } from "./dom.js";
import { count, day, exact, instant, whole } from "./format.js";
import { field, keys, loaded, pager, panel, searchForm, watch } from "./panels.js";
import { badge, dagLink, empty, table } from "./parts.js";
import { occurrences, queuePanel, tracePanel } from "./peer.js";

export function customersPage({ q, start }) {
  const cells = (row) => [customerLink(row.name), badge(row.state), whole(row.binds), row.rate ? whole(row.rate) : "none", row.has_webhook ? "yes" : "no"];
  const none = () => (q ? empty("No customer's name has that in it.") : empty("No customers yet. Add one with ", dagLink("onboard_customer"), "."));
  const render = (page) => [page.total ? table(["Customer", "State", "#Binds", "#Rate limit", "Webhook"], page.rows.map(cells)) : none(), pager(page)];
  const form = searchForm({ view: "customers" }, "Find", field("Part of a name", "q", { type: "search" }));
  return panel("Customers", [form, loaded("customers", { q, start }, 5000, render)]);
}

export function customerPage({ name }) {
  const [head, limits, binds, refusals, webhook] = [h("div.title"), h("div"), h("div"), h("div"), h("div")];
  const sections = h(
    "div.halves",
    h("div.stack", queuePanel("customer", name), panel("Refusals in the last hour", refusals), panel("Binds", binds), panel("Webhook", webhook), tracePanel("customer", name)),
    h("div.stack", user.sees_all && balancePanel(name), panel("Limits", limits), optOutPanel(name), filesPanel(name)),
  );
  watch("customer", { name }, 3000, ({ data, failure }) => {
    sections.hidden = failure?.source === "request";
    show(head, h("h2", name), failure ? h("p.reason.bad", failure.message) : heading(data));
    if (data) show(limits, keys(data.limits, "It has no limits of its own."));
  });
  watch("activity", { side: "customer", name }, 5000, ({ data, failure }) => {
    if (failure) return [binds, refusals, webhook].forEach((part) => show(part, h("p.empty.bad", failure.message)));
    const rows = data.binds.map((bind) => [bind.address, bind.kind, bind.node]);
    show(binds, rows.length ? h("div.tall", table(["Address", "Bind", "Node"], rows)) : empty("It has no SMPP bind."));
    show(refusals, occurrences(data, ["refusal", "login"], "Nothing was refused."));
    show(webhook, webhookHealth(data), occurrences(data, ["webhook", "callback"], "No call was made in the last hour."));
  });
  return [head, sections];
}

function heading({ name, state }) {
  const given = { customer: name };
  return [
    badge(state),
    h(
      "div.buttons",
      link({ view: "messages", customer: name }, "Messages"),
      link({ view: "history", entry: name }, "History"),
      actionButton("test", "Send a test…", { ...given, text: "Heliograph test message" }),
      actionButton("onboard_customer", "Change…", { name }),
      state === "suspended" ? actionButton("resume", "Resume…", given) : actionButton("suspend", "Suspend…", given),
    ),
  ];
}

function webhookHealth({ occurrences: all }) {
  const latest = all.find((one) => one.topic === "webhook");
  return latest && h("p.foot", latest.code === "taken" ? badge("live", "answering") : badge("down", "failing"), " by its latest call");
}

function balancePanel(name) {
  function render(account) {
    const amount = (value) => `${exact(value)} ${account.currency ?? ""}`.trim();
    const facts = {
      Terms: account.terms,
      Available: account.available === null ? "no limit" : amount(account.available),
      Today: `${count(account.today.messages, "message")}, ${amount(account.today.money)}`,
      "Topped up": amount(account.topped_up),
      Charged: amount(account.charged),
      Refunded: amount(account.refunded),
    };
    const topUps = account.top_ups.map((one) => [exact(one.amount), instant(one.at), one.author, h("span.wrapped", one.reference)]);
    return [h("p.balance", amount(account.balance)), keys(facts), topUps.length > 0 && table(["#Top-up", "At (UTC)", "By", "Reference"], topUps)];
  }
  return panel("Balance", loaded("customer/balance", { name }, 10_000, render), actionButton("top-up", "Top up…", { customer: name }));
}

const file = (path, parameters, label) => h("a.button.download", { href: url(`customer/${path}`, parameters), download: "" }, label);

function optOutPanel(name) {
  const render = (list) =>
    list.count ? h("div.files", h("span", `${count(list.count, "number")} on its list`), file("opt-outs.csv", { name }, "opt-outs.csv")) : empty("Its list is empty.");
  return panel("Opt-outs", loaded("customer/opt-outs", { name }, 60_000, render));
}

/** The first and last day of a month, counted back from this one. */
function month(back) {
  const now = new Date();
  const at = (months, date) => day(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + months, date));
  return { first: at(-back, 1), last: at(1 - back, 0) };
}

function filesPanel(name) {
  const usage = [0, 1, 2].map(month).map((span) => file("usage.csv", { name, ...span }, span.first.slice(0, 7)));
  const statement = ({ month, closed }) =>
    h("div.files", h("span", `Statement ${month}${closed ? "" : ", a draft"}`), ["html", "csv"].map((kind) => file(`statement.${kind}`, { name, month }, kind)));
  const render = (months) => (months.length ? months.map(statement) : h("p.foot", "It has no statement yet."));
  return panel("Files to send it", [
    h("div.files", h("span", "Usage"), usage),
    user.sees_all && loaded("customer/statements", { name }, 60_000, render),
    h("p.foot", "These name no provider and no cost. Usage has the days that the daily report has covered."),
  ]);
}
