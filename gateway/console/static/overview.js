// The view to keep open: providers, nodes, Spark and the latest audit.

import { go, link, providerLink } from "./address.js";
import { auditBrief, auditTile } from "./audit.js";
import { shareLine, stackedBars } from "./charts.js";
import { byId, h, show } from "./dom.js";
import { clock, compact, count, duration, percent, rate, share, sum, whole } from "./format.js";
import { badge, dagLink, empty, table, tile, toneOf } from "./parts.js";

const URGENCY = ["down", "degraded", "throttled", "bound", "disabled"];
const CHARTED = 12; // providers. The list of all has no charts, so it stays quick
const MOST_CHIPS = 24;
const MOST_CUSTOMERS = 12;

/** Those in trouble first, and then the busiest. */
export const byUrgency = (providers) =>
  providers.toSorted((a, b) => URGENCY.indexOf(a.state) - URGENCY.indexOf(b.state) || magnitude(b) - magnitude(a));

// By powers of ten, so that rows do not change places at every poll.
const magnitude = ({ rate }) => Math.round(Math.log10(1 + (rate ?? 0)));

byId("span").addEventListener("change", ({ target }) => go({ view: "overview", minutes: target.value }));

export function showOverview(cluster, traffic, audits) {
  show(byId("vitals"), cluster && clusterTiles(cluster), traffic && deliveryTile(traffic), audits && auditTile(audits));
  show(byId("audit-brief"), auditBrief(audits));
  const waiting = () => empty("Waiting for Kafka…");
  show(byId("providers"), cluster ? providers(cluster.providers, traffic) : waiting());
  show(byId("nodes"), cluster ? nodes(cluster) : waiting());
  show(byId("stages"), cluster ? stages(cluster) : waiting());
}

function clusterTiles({ nodes, gone, providers }) {
  const enabled = providers.filter((provider) => provider.state !== "disabled");
  const [bound, binds] = [sum(enabled.map((p) => p.bound)), sum(enabled.map((p) => p.binds))];
  const dead = gone.filter((node) => !node.left).length;
  const down = enabled.filter((provider) => provider.state === "down").length;
  const customerBinds = sum(nodes.flatMap((node) => Object.values(node.customer_binds)));
  const measured = providers.every((provider) => provider.rate !== null);
  const [deepest] = providers.toSorted((a, b) => b.queued - a.queued);
  return [
    tile(
      "Nodes",
      nodes.length,
      dead ? `${dead} dead` : count(customerBinds, "customer bind"),
      dead || !nodes.length ? "bad" : "",
    ),
    tile(
      "Connections bound",
      `${bound} of ${binds}`,
      down ? `${count(down, "provider")} down` : count(enabled.length, "provider"),
      down ? "bad" : bound < binds ? "warn" : "",
    ),
    tile("Messages a second", rate(measured ? sum(providers.map((p) => p.rate)) : null), "leaving providers' queues"),
    tile("Queued", whole(sum(providers.map((p) => p.queued))), deepest?.queued ? `most for ${deepest.name}` : "for providers"),
  ];
}

function deliveryTile(traffic) {
  const total = (kind) => sum(Object.values(traffic.providers).flatMap((series) => series[kind]));
  const ended = total("delivered") + total("failed") + total("overdue");
  const note = `of ${compact(ended)} in ${duration(traffic.bars * traffic.step_ms)}`;
  const silent = total("overdue") ? `, ${compact(total("overdue"))} with no receipt` : "";
  return tile("Delivered", percent(share(total("delivered"), ended)), note + silent);
}

function providers(list, traffic) {
  if (!list.length) return empty("No providers yet. Add one with ", dagLink("onboard_provider"), ".");
  const heads = ["Provider", "Queued", "Rate", "Messages", "Delivery rate"];
  return [
    h("div.provider.heads", heads.map((head) => h("span", head))),
    byUrgency(list).slice(0, CHARTED).map((provider) => providerRow(provider, traffic)),
    list.length > CHARTED && h("p.foot", link({ view: "providers" }, `All ${list.length} providers`)),
    traffic?.cut && h("p.foot", `Traffic is heavy, so the charts cover ${duration(traffic.bars * traffic.step_ms)}.`),
  ];
}

function providerRow(p, traffic) {
  return h(
    "div.provider",
    { "data-provider": p.name },
    h(
      "div",
      h("div.name", h("strong", providerLink(p.name)), badge(p.state)),
      h("div.note", { "data-tip": p.address }, `${p.bound} of ${count(p.binds, "bind")} open`),
    ),
    h("div.figure.queued", h("strong", whole(p.queued)), h("span.note", "messages")),
    h("div.figure", h("strong", rate(p.rate)), h("span.note", p.limit ? `limit ${whole(p.limit)}/s` : "a second")),
    providerCharts(p.name, traffic),
    p.reason && h(`p.reason.${toneOf(p.state)}`, p.reason),
  );
}

const perSecond = (value) => (value < 1 ? `${rate(60 * value)}/min` : `${value < 1000 ? rate(value) : compact(value)}/s`);

function providerCharts(name, traffic) {
  if (!traffic || !Object.hasOwn(traffic.providers, name)) {
    return h("div.no-chart.note", traffic ? "No messages in this span" : "Charts wait for the database");
  }
  const { delivered, pending, overdue, failed: ended } = traffic.providers[name];
  const failed = ended.map((number, x) => number + overdue[x]); // a missing receipt counts against a provider
  const shares = delivered.map((number, x) => share(number, number + failed[x]));
  const tips = shares.map(
    (value, x) =>
      `${clock(traffic.start + x * traffic.step_ms)} UTC, for ${duration(traffic.step_ms)}\n` +
      `${whole(delivered[x])} delivered (${percent(value)})\n${whole(pending[x])} pending\n${whole(ended[x])} failed\n${whole(overdue[x])} with no receipt in time`,
  );
  const scale = (top) => perSecond((1000 * top) / traffic.step_ms);
  return [
    stackedBars({ delivered, pending, failed }, tips, `Messages through ${name}`, { scale }),
    h(
      "div.delivery",
      shareLine(shares, tips, `Delivery rate of ${name}`),
      h("strong", percent(share(sum(delivered), sum(delivered) + sum(failed)))),
    ),
  ];
}

function nodes({ nodes, gone }) {
  if (!nodes.length && !gone.length) return empty("No node is running. Start them with ", dagLink("supervise_nodes"), ".");
  return h("div.nodes", nodes.map(liveNode), gone.map(goneNode));
}

function liveNode(node) {
  const connections = node.connections.toSorted((a, b) => (a.state === "bound") - (b.state === "bound")).slice(0, MOST_CHIPS).map((c) =>
    h(`span.chip.${toneOf(c.state)}`, { "data-tip": `${c.state} ${c.reason}\n${whole(c.queued)} queued` }, `${c.provider} #${c.slot}`),
  );
  const customers = Object.entries(node.customer_binds).map(([name, binds]) => `${name}\u00a0×${binds}`);
  const more = (all, shown) => (all.length > shown ? ` and ${whole(all.length - shown)} more` : "");
  return h(
    "div.node",
    { "data-node": node.id },
    h("div.name", h("strong", node.id), badge(node.state), node.rebalancer && h("span.role", "rebalancer")),
    h("div.note", { "data-tip": `On ${node.host}\nHTTP ${node.http}` }, `SMPP ${node.smpp}`),
    h("div.chips", connections.length ? [connections, h("span.note", more(node.connections, MOST_CHIPS))] : h("span.note", "No provider connections")),
    h("div.note", customers.length ? `Customers: ${customers.slice(0, MOST_CUSTOMERS).join(", ")}${more(customers, MOST_CUSTOMERS)}` : "No customers bound"),
    node.problems.map((problem) => h("p.reason.warn", problem)),
  );
}

function goneNode({ node, left, silent_s }) {
  return h(
    "div.node.gone",
    { "data-node": node },
    h("div.name", h("strong", node), badge(left ? "left" : "dead")),
    h("div.note", `Last heard ${duration(1000 * silent_s)} ago`),
  );
}

function stages({ spark, stages }) {
  const apps = spark.length ? spark : [{ app: "assembly", state: "stopped", rate: null, lag: null }];
  const rows = [
    ...apps.map((app) => [
      h("span", { "data-tip": app.host && `Batch ${app.batch} on ${app.host}` }, `Spark ${app.app}`),
      badge(app.state),
      rate(app.rate),
      whole(app.lag),
    ]),
    ...stages.map((stage) => [
      stage.name[0].toUpperCase() + stage.name.slice(1),
      badge(stage.state, stage.state.split(" ")[0]),
      rate(stage.rate),
      whole(stage.queued),
    ]),
  ];
  return [
    table(["Stage", "State", "#Rate/s", "#Lag"], rows),
    apps.map((app) => app.error && h("p.foot.bad", `${app.app}: ${app.error}`)),
  ];
}
