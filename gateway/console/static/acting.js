// The dialog of every action: its fields, what it would touch, one confirmation, and the result.

import { link } from "./address.js";
import { post, refreshAll, user } from "./api.js";
import { byId, h, show } from "./dom.js";

const FIELDS = {
  customer: ["Customer", { list: "customers" }],
  provider: ["Provider", { list: "provider-names" }],
  sender: ["From"],
  prefix: ["To numbers that begin", { placeholder: "447" }],
  country: ["To the country", { placeholder: "GB" }],
  traffic_class: ["Class", { options: ["", "priority", "normal", "bulk"] }],
  batch: ["Batch id"],
  via: ["Through", { list: "provider-names", placeholder: "The route's next provider" }],
  reason: ["Reason, for the record"],
  amount: ["Amount", { required: "", inputmode: "decimal", placeholder: "12.30" }],
  reference: ["Reference", { placeholder: "The payment's number" }],
  to: ["To", { required: "", placeholder: "+44 7700 900123" }],
  text: ["Text", { required: "", maxlength: 2000 }],
  name: ["Name", { readonly: "" }],
  webhook: ["Webhook", { maxlength: 2000 }],
  rate: ["Rate, a second"],
  max_binds: ["Most binds"],
  binds: ["Binds"],
  reroute: ["Hand its queue to other providers", { type: "checkbox" }],
  first_day: ["First day", { type: "date" }],
  last_day: ["Last day", { type: "date" }],
  month: ["Month", { placeholder: "2026-03" }],
};
const FILTERS = ["customer", "provider", "sender", "prefix", "country", "traffic_class", "batch"];
const UNCHANGED = "A field that is left empty changes nothing.";

// An action with `about` is a DAG: work of several steps, which Airflow runs. Its button opens this form, filled in.
const ACTIONS = {
  hold: { title: "Hold messages", verb: "Hold", fields: [...FILTERS, "reason"] },
  cancel: { title: "Cancel messages", verb: "Cancel them", fields: [...FILTERS, "reason"] },
  resend: { title: "Resend the last day's failed messages", verb: "Resend", fields: [...FILTERS, "via", "reason"] },
  release: { title: "Release", verb: "Release", fields: [] },
  suspend: { title: "Suspend", verb: "Suspend", fields: ["reason"] },
  resume: { title: "Resume", verb: "Resume", fields: ["reason"] },
  rollback: { title: "Roll the configuration back", verb: "Roll back", fields: ["reason"] },
  "top-up": { title: "Top up", verb: "Add it", fields: ["amount", "reference"] },
  test: { title: "Send a test message", verb: "Send", fields: ["sender", "to", "text"] },
  replay: { title: "Replay dead letters", verb: "Replay", fields: [] },
  onboard_customer: { title: "Change a customer", fields: ["name", "webhook", "rate", "max_binds"], about: UNCHANGED },
  onboard_provider: { title: "Change a provider", fields: ["name", "binds", "rate"], about: UNCHANGED },
  retire_provider: {
    title: "Retire a provider",
    fields: ["name", "reroute"],
    about: "It leaves every route, sends what is queued, and is removed. The run stops first if messages would be left with no route.",
  },
  daily_report: { title: "Make the report", fields: ["first_day", "last_day"], about: "It replaces the stored report of these days." },
  monthly_invoices: { title: "Make a month's figures", fields: ["month"], about: "It makes a draft, and closes nothing." },
};

const [dialog, form, outcome, proceed] = ["dialog", "action", "outcome", "proceed"].map(byId);

let opened = null; // { name, action, given, ticket, runId }. A reply to an earlier opening or edit is dropped

/** Nothing for a viewer. `given` fills the form; its keys that the form does not show are sent as they are. */
export const actionButton = (name, label, given = {}) =>
  user.may_act && h("button", { type: "button", "data-action": name, "data-given": JSON.stringify(given) }, label);

function input(name, value = "") {
  const [label, { options, ...attributes } = {}] = FIELDS[name];
  const control = options
    ? h("select", { name }, options.map((option) => h("option", { value: option }, option || "Any")))
    : h("input", { name, maxlength: 300, autocomplete: "off", ...attributes });
  if (control.type !== "checkbox") control.value = value;
  return h(control.type === "checkbox" ? "label.check" : "label", label, control);
}

function values() {
  const fields = [...form.querySelectorAll("[name]")];
  return { ...opened.given, ...Object.fromEntries(fields.map((f) => [f.name, f.type === "checkbox" ? f.checked : f.value])) };
}

function offer(label) {
  proceed.hidden = !label;
  proceed.textContent = label ?? "";
  proceed.ariaDisabled = null;
}

function open(name, given) {
  const action = ACTIONS[name];
  opened = { name, action, given, runId: `console__${new Date().toISOString()}` };
  const unshown = Object.entries(given).filter(([key]) => !action.fields.includes(key));
  byId("action-title").textContent = [action.title, ...unshown.map((pair) => pair.join(" "))].join(": ");
  byId("fields").disabled = false;
  byId("fields").replaceChildren(...action.fields.map((one) => input(one, given[one])));
  show(outcome, action.about && h("p", action.about));
  offer(action.about ? "Start the run" : "Show what it touches");
  dialog.showModal();
  const needsInput = action.fields.includes("customer") && !Object.keys(given).length;
  if (!action.about && !needsInput && form.checkValidity()) step();
}

/** Runs the next step. A click while one is under way does nothing, and a repeat after a failure has the same ticket. */
async function step() {
  if (proceed.ariaDisabled) return;
  const mine = opened;
  proceed.ariaDisabled = "true"; // `disabled` would drop the keyboard's focus
  try {
    await (mine.action.about ? startRun(mine) : mine.ticket ? carryOut(mine) : preview(mine));
  } catch (failure) {
    if (mine !== opened) return;
    const isUnknown = mine.ticket && failure.source !== "request";
    show(outcome, h("p.banner.bad", failure.message, isUnknown && " It may have been done. Confirming again is safe."));
    if (!isUnknown) mine.ticket = null;
    byId("fields").disabled = false;
    offer(mine.action.about ? "Start the run" : isUnknown ? mine.action.verb : "Show what it touches");
  }
}

async function preview(mine) {
  show(outcome, h("p.note", "Looking…"));
  const found = await post(`api/actions/${mine.name}/preview`, values());
  if (mine !== opened) return;
  mine.ticket = found.ticket;
  show(outcome, found.lines.map((line) => h("p", line)), found.warnings.map((warning) => h("p.banner.warn", warning)));
  offer(found.is_empty ? null : mine.action.verb);
}

async function carryOut(mine) {
  const body = { form: values(), ticket: mine.ticket };
  byId("fields").disabled = true;
  const done = await post(`api/actions/${mine.name}`, body);
  refreshAll();
  if (mine === opened) finish(done.lines.join(" "), done.message && link({ view: "messages", q: done.message }, "Follow it"));
}

async function startRun(mine) {
  const conf = Object.fromEntries(Object.entries(values()).filter(([, value]) => value !== ""));
  await post(`../api/v2/dags/${mine.name}/dagRuns`, { dag_run_id: mine.runId, logical_date: null, conf }).catch((failure) => {
    if (failure.status !== 409) throw failure; // a run with this id exists: an earlier click started it
  });
  const href = `../dags/${mine.name}/runs/${encodeURIComponent(mine.runId)}`;
  if (mine === opened) finish("The run has started.", h("a", { href, "data-dag": "" }, "Follow it in Airflow"));
}

function finish(words, next) {
  show(outcome, h("p.banner.good", words, " ", next));
  byId("fields").disabled = true;
  offer(null);
  byId("close").focus();
}

export function followActions() {
  document.addEventListener("click", ({ target }) => {
    const button = target.closest("[data-action]");
    if (button) open(button.dataset.action, JSON.parse(button.dataset.given));
    else if (target.closest("dialog a, #close")) dialog.close();
  });
  // One button first shows and then confirms, so the second half of a double click would confirm unread.
  proceed.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    step();
  });
  // What was shown no longer holds for other filters, so it cannot be confirmed.
  form.addEventListener("input", ({ target }) => {
    if (target.name === "reason" || opened.action.about) return;
    opened = { ...opened, ticket: null };
    show(outcome);
    offer("Show what it touches");
  });
}
