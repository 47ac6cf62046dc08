// Message search, and one message's timeline.

import { get } from "./api.js";
import { byId, h, show } from "./dom.js";
import { count, duration, instant } from "./format.js";
import { badge, empty, table } from "./parts.js";

const FOLLOW_MS = 3000;
const form = byId("search");

let asked = null; // what the list answers; a later search replaces it
let found = [];
let next = null;
let chosen = null;

export const offerCustomers = (names) => show(byId("customers"), names.map((value) => h("option", { value })));
export const openMessages = () => asked ?? search();

async function search(cursor) {
  const query = (asked = cursor ? { ...asked } : Object.fromEntries(new FormData(form)));
  try {
    const page = await get("messages", { ...query, cursor });
    if (query !== asked) return;
    [found, next] = [[...(cursor ? found : []), ...page.messages], page.next];
    if (!cursor) chosen = found[0] ?? null;
    render();
  } catch (failure) {
    if (query !== asked) return;
    [found, next, chosen] = [[], null, null];
    render();
    show(byId("results"), h("p.empty.bad", `The search failed. ${failure.message}`));
  }
}

/** Keeps the chosen message current until it has an outcome. */
async function follow() {
  const message = chosen;
  if (message && !message.done_at && !document.hidden && !byId("messages-view").hidden) {
    const page = await get("messages", { q: message.id }).catch(() => null); // the banner reports an outage
    Object.assign(message, page?.messages[0]);
    if (message === chosen) render();
  }
  setTimeout(follow, FOLLOW_MS);
}

function render() {
  const rows = found.map((m) => [instant(m.accepted_at), m.customer, h("bdi", m.from), h("bdi", m.to), m.provider, badge(m.status)]);
  const pick = (index) => ({ "data-index": index, tabindex: 0, "aria-current": found[index] === chosen });
  show(
    byId("results"),
    rows.length
      ? table(["Accepted (UTC)", "Customer", "From", "To", "Provider", "Status"], rows, pick)
      : empty("No message matches."),
    next && h("p.foot", h("button.more", "Show older")),
  );
  show(byId("message"), chosen ? details(chosen) : empty("A message's timeline appears here."));
}

function details(m) {
  const facts = {
    Id: h("code", m.id),
    Way: m.direction === "in" ? "Reply from a handset" : "To a handset",
    Customer: m.customer,
    From: h("bdi", m.from),
    To: h("bdi", m.to),
    Provider: m.provider,
    Size: count(m.segments, "segment"),
    "Waits for": m.waiting && `${m.waiting.for}: ${m.waiting.detail}`,
    Error: m.error && [m.error, m.detail].filter(Boolean).join(": "),
  };
  const steps = m.timeline.map(({ at, event, detail }, index) => {
    const after = `+${duration(Math.max(0, Date.parse(at) - Date.parse(m.accepted_at)))}`;
    const time = h("time.note", { datetime: at, "data-tip": at }, index ? after : `${instant(at)} UTC`);
    return h("li", h("div.name", h("strong", event), time), detail && h("p.note", detail));
  });
  return [
    h("div.heading", h("h2", "Message"), badge(m.status)),
    h("dl", Object.entries(facts).map(([name, value]) => value && [h("dt", name), h("dd", [value])])),
    m.text === null ? h("p.foot", "Its text is not stored.") : h("p.text", { dir: "auto" }, m.text),
    h("ol.timeline", steps),
  ];
}

function choose({ target }) {
  const row = target.closest("tr[data-index]");
  if (!row) return;
  chosen = found[row.dataset.index];
  render();
  byId("message").scrollIntoView({ block: "nearest" });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
byId("results").addEventListener("click", (event) => (event.target.matches(".more") ? search(next) : choose(event)));
byId("results").addEventListener("keydown", (event) => event.key === "Enter" && choose(event));
follow();
