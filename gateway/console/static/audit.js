// The latest audit: in brief for the overview, and in full.

import { byId, h, show } from "./dom.js";
import { count, duration, instant, percent, rate, whole } from "./format.js";
import { badge, card, dagLink, empty, table, tile, toneOf } from "./parts.js";

const OLD_MS = 3_600_000;

const worst = (checks) => ["critical", "warning"].find((v) => Object.values(checks).includes(v)) ?? "passed";
const age = ({ now, latest }) => `${duration(Math.max(1000, now - latest.at))} ago`;
const absent = (audits) =>
  audits ? empty("No audit has run yet. Start one with ", dagLink("health_audit"), ".") : empty("Waiting for the database…");

export function auditTile(audits) {
  if (!audits.latest) return tile("Audit", "–", "none has run");
  const verdict = worst(audits.latest.checks);
  const number = audits.latest.findings.filter((finding) => finding.severity === verdict).length;
  // An old pass says nothing about now.
  if (verdict === "passed" && audits.now - audits.latest.at > OLD_MS) return tile("Audit", "Out of date", age(audits), "warn");
  const words = { passed: "Passed", warning: count(number, "warning"), critical: `${number} critical` };
  return tile("Audit", words[verdict], age(audits), toneOf(verdict));
}

function finding({ severity, check, summary, action }) {
  return h("div.finding", h("div.name", badge(severity), h("span.note", check)), h("p", summary), h("p.note", action));
}

function history(audits) {
  const marks = audits.history.map(({ at, checks }) => {
    const failed = Object.keys(checks).filter((check) => ["critical", "warning"].includes(checks[check]));
    return h(`span.${toneOf(worst(checks))}`, { "data-tip": `${instant(at)} UTC\n${failed.join(", ") || "passed"}` });
  });
  return h("div.history", { role: "img", "aria-label": "Recent audits, the newest last" }, marks);
}

function tally(audits) {
  const verdicts = Object.values(audits.latest.checks);
  const made = verdicts.filter((verdict) => verdict !== "skipped").length;
  return h("p.foot", `${verdicts.filter((v) => v === "passed").length} of ${made} checks passed, ${age(audits)}`);
}

export function auditBrief(audits) {
  if (!audits?.latest) return absent(audits);
  return [history(audits), tally(audits)];
}

export function showAudit(audits) {
  if (!audits?.latest) return show(byId("audit-view"), card("Latest audit", absent(audits)));
  const { at, took_ms, checks, findings, figures } = audits.latest;
  const verdicts = Object.entries(checks).map(([name, v]) => h(`span.chip.${toneOf(v)}`, { "data-tip": v }, name));
  return show(
    byId("audit-view"),
    h(
      "div.columns",
      card("Findings", findings.length ? findings.map(finding) : empty("Nothing needs attention.")),
      card(
        "Checks",
        history(audits),
        tally(audits),
        h("div.chips.padded", verdicts),
        h("p.foot", `Began ${instant(at)} UTC, and took ${duration(took_ms)}. `, dagLink("health_audit", "Run it again")),
      ),
    ),
    h("div.pairs", figureCards(figures)),
  );
}

function figureCards({ brokers, traffic, topics, consumers, providers, canary_ms }) {
  const rates = [...(traffic ? [["All topics", traffic]] : []), ...Object.entries(topics)];
  const tables = {
    Consumers: [
      ["Consumer", "#Records/s", "#Lag", "#Oldest"],
      consumers.map((c) => [c.name, rate(c.rate), whole(c.lag), duration(c.oldest_s && 1000 * c.oldest_s)]),
    ],
    Topics: [
      ["Topic", "#Messages in/s", "#Bytes in/s", "#Bytes out/s"],
      rates.map(([name, r]) => [name, rate(r.messages_in), whole(r.bytes_in), whole(r.bytes_out)]),
    ],
    Providers: [
      ["Provider", "#Messages", "#Refused", "#Delivered", "#Failed submits"],
      providers.map((p) => [p.name, whole(p.messages), ...[p.refusal_rate, p.delivery_rate, p.submit_error_rate].map(percent)]),
    ],
    Brokers: [
      ["Broker", "Rack", "#Partitions", "#Leaders"],
      brokers.map((b) => [b.id, b.rack ?? "–", whole(b.partitions), whole(b.leaders)]),
    ],
    Canary: [["Way", "#Time"], Object.entries(canary_ms).map(([way, ms]) => [way, duration(ms)])],
  };
  return Object.entries(tables).map(([title, [heads, rows]]) => rows.length > 0 && card(title, table(heads, rows)));
}
