// Starts the polls, switches views, and says what is down.

import { followTheme, routeDagLinks } from "./airflow.js";
import { poll } from "./api.js";
import { showAudit } from "./audit.js";
import { followPointer } from "./charts.js";
import { byId, h, show } from "./dom.js";
import { duration } from "./format.js";
import { offerCustomers, openMessages } from "./messages.js";
import { showOverview } from "./overview.js";
import { badge } from "./parts.js";
import { openReports } from "./reports.js";

const STALE_S = 8;
const VIEWS = { overview: render, messages: openMessages, reports: openReports, audit: render };
const OUTAGES = {
  login: "Your Airflow session has ended.",
  airflow: "Airflow is not answering.",
  database: "The database is down.",
};

const cluster = poll("cluster", () => ({}), 2000, render);
const traffic = poll("traffic", () => ({ minutes: byId("span").value }), 10_000, render);
const audits = poll("audits", () => ({}), 5000, render);

function currentView() {
  const name = location.hash.slice(1);
  return Object.hasOwn(VIEWS, name) ? name : "overview";
}

function kafkaTrouble() {
  const { picture: snapshot, problem, age_s } = cluster.data ?? {};
  if (!problem && !(age_s > STALE_S)) return "";
  return `${problem} ${snapshot ? `The nodes, connections and queues shown are ${duration(1000 * age_s)} old.` : ""}`;
}

function render() {
  const failures = new Map([cluster, traffic, audits].flatMap(({ failure: f }) => (f ? [[f.source, f.message]] : [])));
  const outages = [...failures].map(([source, message]) => [OUTAGES[source], message]);
  const trouble = kafkaTrouble();
  if (trouble && !cluster.failure) outages.unshift(["Kafka is not answering.", trouble]);
  show(byId("outages"), outages.map(([title, detail]) => h("p.banner.bad", h("strong", title), " ", detail)));

  const snapshot = cluster.data?.picture;
  const state = (down, known) => (cluster.failure ? "connecting" : down ? "down" : known ? "live" : "connecting");
  show(
    byId("links"),
    badge(state(trouble, snapshot), "Kafka"),
    badge(state(failures.has("database"), audits.data), "Database"),
  );
  document.body.classList.toggle("stale", Boolean(trouble || cluster.failure));
  offerCustomers(snapshot?.customers ?? []);
  if (currentView() === "overview") showOverview(snapshot, traffic.failure ? null : traffic.data, audits.data);
  if (currentView() === "audit") showAudit(audits.data);
}

function switchView() {
  const view = currentView();
  for (const link of document.querySelectorAll("nav a")) {
    const chosen = link.hash === `#${view}`;
    link.ariaCurrent = chosen ? "page" : null;
    byId(`${link.hash.slice(1)}-view`).hidden = !chosen;
  }
  VIEWS[view]();
}

followTheme();
routeDagLinks();
followPointer(byId("tip"));
byId("span").addEventListener("change", traffic.refresh);
addEventListener("hashchange", switchView);
switchView();
