// Message search, and one message's timeline.

import { address, customerLink, fill, link, providerLink, submitTo } from "./address.js";
import { get, user } from "./api.js";
import { byId, h, show } from "./dom.js";
import { count, duration, exact, instant, whole } from "./format.js";
import { watch } from "./panels.js";
import { badge, empty, table } from "./parts.js";

const FOLLOW_MS = 3000;
const AWAITED = {
  router: "the router", provider: "a provider", throttle: "a throttle", part: "a part",
  time: "its time", hold: "a hold", customer: "its customer", receipt: "a receipt",
};
const form = submitTo(byId("search"), { view: "messages" });

let list = null; // { query, messages, next, note, failure }; a later search replaces it
let chosenId = null;
let following = null;

export function openMessages({ q, customer, status, minutes, id }) {
  const query = { q, customer, status, minutes };
  fill(form, query);
  if (id && JSON.stringify(query) === JSON.stringify(list?.query)) {
    choose(id);
    byId("message").scrollIntoView({ block: "nearest" });
  } else {
    list = { query, messages: [] };
    show(byId("results"), h("p.empty", { "aria-busy": "true" }, "Searching…"));
    search(list).then((isCurrent) => isCurrent && address().view === "messages" && choose(id ?? list.messages[0]?.id));
  }
}

async function search(mine) {
  try {
    const { messages, next, note } = await get("messages", { ...mine.query, cursor: mine.next });
    Object.assign(mine, { messages: [...mine.messages, ...messages], next, note: note || mine.note });
  } catch (failure) {
    mine.failure = failure;
  }
  return mine === list;
}

/** Shows a message, and keeps it current until it has an outcome. */
function choose(id) {
  chosenId = id;
  following?.stop();
  showList();
  if (!id) return show(byId("message"), empty("A message's timeline appears here."));
  following = watch("message", { id }, FOLLOW_MS, ({ data, failure, stop }) => {
    show(byId("message"), failure ? h("p.empty.bad", failure.message) : details(data));
    if (failure) return;
    Object.assign(list.messages.find((one) => one.id === id && one.accepted_at === data.accepted_at) ?? {}, data);
    showList();
    if (data.done_at) stop();
  });
}

function showList() {
  const { messages, next, note, failure, query } = list;
  if (failure) return show(byId("results"), h("p.empty.bad", `The search failed. ${failure.message}`));
  const cells = (m) => [
    [badge(m.status), m.direction === "in" && [" ", badge("standby", "reply")]],
    link({ view: "messages", ...query, id: m.id }, h("bdi", m.to)),
    h("bdi", m.from),
    instant(m.accepted_at),
    m.customer,
    m.provider,
  ];
  const mark = (index) => ({ "data-id": messages[index].id, "aria-current": messages[index].id === chosenId });
  return show(
    byId("results"),
    messages.length
      ? [note && h("p.foot", note), table(["Status", "To", "From", "Accepted (UTC)", "Customer", "Provider"], messages.map(cells), mark)]
      : empty("No message matches. ", note),
    next && h("p.foot", h("button.more", "Show older")),
  );
}

function wait({ for: cause, detail, ahead, seconds, until }) {
  const left = seconds !== null ? `about ${duration(1000 * seconds)} more` : until && `until ${instant(until)} UTC at the latest`;
  const words = [detail, ahead && `about ${whole(ahead)} of its customer's go first`, left].filter(Boolean).join("; ");
  return h("p.banner.busy.waiting", h("strong", `Waits for ${AWAITED[cause]}:`), ` ${words}.`);
}

function details(m) {
  const facts = {
    Id: h("code", m.id),
    Way: m.direction === "in" ? "Reply from a handset" : "To a handset",
    Customer: customerLink(m.customer),
    From: h("bdi", m.from),
    To: h("bdi", m.to),
    Provider: providerLink(m.provider ?? m.waiting?.provider),
    Size: count(m.segments, "segment"),
    Price: m.price && `${exact(m.price)} ${m.currency ?? ""}`,
    Error: m.error && [m.error, m.detail].filter(Boolean).join(": "),
  };
  const steps = m.timeline.map(({ at, event, detail }, index) => {
    const after = `+${duration(Math.max(0, Date.parse(at) - Date.parse(m.accepted_at)))}`;
    const time = h("time.note", { datetime: at, "data-tip": at }, index ? after : `${instant(at)} UTC`);
    return h("li", h("div.name", h("strong", event), time), detail && h("p.note", detail));
  });
  const noText = user.sees_all ? "Its text is not stored." : "A viewer is not shown its text.";
  return [
    h("div.heading", h("h2", "Message"), badge(m.status)),
    m.waiting && wait(m.waiting),
    h("dl", Object.entries(facts).map(([name, value]) => value && [h("dt", name), h("dd", [value])])),
    m.text === null ? h("p.foot", noText) : h("p.text", { dir: "auto" }, m.text),
    h("ol.timeline", steps),
  ];
}

byId("results").addEventListener("click", async ({ target }) => {
  if (target.matches(".more:not([aria-disabled])")) {
    target.ariaDisabled = "true";
    if (await search(list)) showList();
  } else if (!target.closest("a")) target.closest("tr[data-id]")?.querySelector("a").click();
});
