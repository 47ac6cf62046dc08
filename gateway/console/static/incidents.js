// What needs an operator now: the audit's findings, pumping, demoted providers, holds and dead letters.

import { actionButton } from "./acting.js";
import { customerLink, link, providerLink } from "./address.js";
import { h } from "./dom.js";
import { count, instant, whole } from "./format.js";
import { badge, empty } from "./parts.js";

const MOST = 10; // of each kind
// These have rows of their own, which are fresher than the last audit and can be acted on.
const SHOWN_LIVE = ["holds", "pumping", "quality", "dead-letters"];

const row = (state, label, words, note, ...buttons) =>
  h("div.incident", badge(state, label), h("div", h("p", words), note && h("p.note", note)), h("div.buttons", buttons));

function some(rows, render, where) {
  const more = rows.length - MOST;
  return [rows.slice(0, MOST).map(render), more > 0 && h("p.foot", `${whole(more)} more: see `, where, ".")];
}

function pumping({ customer, country, reason, since, hold }) {
  const note = [`Since ${instant(since)} UTC. `, hold ? "It is on hold. " : "It is not held. ", customerLink(customer)];
  return row("critical", "pumping", `${reason}.`, note, !hold && actionButton("hold", "Hold…", { customer, country }));
}

function hold({ id, selection, messages, author, reason, at }) {
  const note = `By ${author} at ${instant(at)} UTC${reason ? `: ${reason}` : ""}`;
  const words = `${count(messages, "message")} held: ${selection}.`;
  return row("warning", "hold", words, note, actionButton("release", "Release…", { hold: id }));
}

function deadLetters({ dead_letters: number, letters }) {
  const words = `${count(number, "record")} set aside.`;
  return row("warning", "dead letters", words, `The latest: ${letters.at(-1).reason}`, actionButton("replay", "Replay…"));
}

/** `live` is the feed of /api/incidents. While it fails, the audit's own findings stand in for its rows. */
export function incidents(live, audits) {
  const known = live.failure ? null : live.data;
  const findings = (audits?.latest?.findings ?? []).filter((f) => f.severity !== "info" && !(known && SHOWN_LIVE.includes(f.check)));
  const finding = (f) => row(f.severity, f.severity, f.summary, f.action);
  const demoted = (d) => row("warning", "quality", `${d.reason}.`, [`Since ${instant(d.since)} UTC. `, providerLink(d.provider)]);
  const rows = [
    known && some(known.pumping, pumping, h("code", "heliograph quality")),
    some(findings.toSorted((a, b) => a.severity.localeCompare(b.severity)), finding, link({ view: "audit" }, "the audit")),
    known && some(known.below_floor, demoted, h("code", "heliograph quality")),
    known && some(known.holds, hold, h("code", "heliograph holds")),
    known?.dead_letters > 0 && deadLetters(known),
    live.failure && h("p.foot.bad", `Holds and pumping are not known: ${live.failure.message}`),
  ].flat(Infinity).filter(Boolean);
  return rows.length ? rows : empty(known ? "Nothing needs attention." : "Loading…");
}
