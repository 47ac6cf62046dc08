// The cards that a customer's page and a provider's share.

import { actionButton } from "./acting.js";
import { customerLink, providerLink } from "./address.js";
import { post, url, user } from "./api.js";
import { h, show } from "./dom.js";
import { clock, duration, instant, whole } from "./format.js";
import { loaded, panel } from "./panels.js";
import { empty, table } from "./parts.js";

export const stoppingButtons = (given) => [
  actionButton("hold", "Hold…", given),
  actionButton("cancel", "Cancel…", given),
  actionButton("resend", "Resend…", given),
];

export function queuePanel(side, name) {
  const [heading, other] =
    side === "customer" ? ["Provider", (row) => providerLink(row.provider)] : ["Customer", (row) => customerLink(row.customer)];
  const cells = (row) => [whole(row.depth), duration(1000 * row.oldest_s), row.waits_for, other(row), row.class, wrapped(row.detail)];
  const render = ({ rows, total, is_complete }) => [
    rows.length ? table(["#Depth", "#Oldest", "Waits for", heading, "Class", "Detail"], rows.map(cells)) : empty("Nothing waits."),
    total > rows.length && h("p.foot", `${whole(total - rows.length)} shorter queues are left out.`),
    !is_complete && h("p.foot.warn", "There was no time to read everything, so some depths are too low."),
  ];
  return panel("Queue", loaded("queues", { side, name }, 10_000, render), stoppingButtons({ [side]: name }));
}

export const wrapped = (words) => h("span.wrapped", words);

/** The rows of an activity that have one of these topics. */
export function occurrences(activity, topics, none) {
  const rows = activity.occurrences.filter((one) => topics.includes(one.topic));
  const cells = (one) => [topics.length > 1 ? `${one.topic}: ${one.code}` : one.code, whole(one.count), instant(one.last_at), wrapped(one.detail)];
  return [
    rows.length ? table(["What", "#Times", "Last (UTC)", "Latest case"], rows.map(cells)) : empty(none),
    activity.silent_nodes.length > 0 && h("p.foot.warn", `This leaves out ${activity.silent_nodes.join(", ")}, which did not answer.`),
  ];
}

export function tracePanel(side, name) {
  if (!user.may_act) return null;
  const body = h("div", { "aria-live": "polite" }, empty("Its PDUs and HTTP calls, with passwords and text masked."));
  const button = h("button", { type: "button" }, "Trace for 10 s");
  const cells = (row) => [clock(row.at), row.node, row.way, row.what, wrapped(Object.entries(row.fields).map((pair) => pair.join("=")).join(" "))];
  button.addEventListener("click", async () => {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    show(body, empty("Tracing…"));
    const found = await post(url("trace", { side, name })).catch((failure) => failure);
    button.ariaDisabled = null;
    if (found instanceof Error) show(body, h("p.empty.bad", found.message));
    else if (found.rows.length) show(body, h("div.tall", table(["Time (UTC)", "Node", "Way", "What", "Fields"], found.rows.map(cells))));
    else show(body, empty(`Nothing passed in ${found.seconds} s.`));
  });
  return panel("Trace", body, button);
}
