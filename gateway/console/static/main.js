// Starts the polls that every view needs, switches views, and says what is down.

import { actionButton, followActions } from "./acting.js";
import { address, followAddress } from "./address.js";
import { followTheme, routeDagLinks } from "./airflow.js";
import { poll, user } from "./api.js";
import { showAudit } from "./audit.js";
import { followPointer } from "./charts.js";
import { customerPage, customersPage } from "./customers.js";
import { byId, h, show } from "./dom.js";
import { duration } from "./format.js";
import { historyPage } from "./history.js";
import { incidents } from "./incidents.js";
import { openMessages } from "./messages.js";
import { moneyPage } from "./money.js";
import { showOverview } from "./overview.js";
import { stopWatching, watch } from "./panels.js";
import { badge } from "./parts.js";
import { providerPage, providersPage } from "./providers.js";
import { openReports } from "./reports.js";
import { routesPage } from "./routes.js";

const STALE_S = 8;
// Views whose frame is in index.html, and views that build their own.
const FIXED = { overview: openOverview, messages: openMessages, reports: openReports, audit: render };
const BUILT = {
  customers: customersPage, customer: customerPage, providers: providersPage, provider: providerPage,
  routes: routesPage, history: historyPage, money: moneyPage,
};
const OUTAGES = { airflow: "This page keeps trying.", database: "The database is down." };

const cluster = poll("cluster", () => ({}), 2000, render);
const audits = poll("audits", () => ({}), 5000, render);
let traffic = null;
let live = null;

function currentView() {
  const { view } = address();
  return Object.hasOwn(FIXED, view) || Object.hasOwn(BUILT, view) ? view : "overview";
}

function openOverview({ minutes = "60" }) {
  byId("span").value = minutes;
  traffic = watch("traffic", { minutes }, 10_000, render);
  live = watch("incidents", {}, 10_000, render);
  render();
}

function kafkaTrouble() {
  const { picture: snapshot, problem, age_s } = cluster.data ?? {};
  if (!problem && !(age_s > STALE_S)) return "";
  return `${problem} ${snapshot ? `The nodes, connections and queues shown are ${duration(1000 * age_s)} old.` : ""}`;
}

function render() {
  const failures = new Map([cluster, audits].flatMap(({ failure: f }) => (f ? [[f.source, f.message]] : [])));
  const outages = [...failures].map(([source, message]) => [OUTAGES[source], message]);
  const trouble = kafkaTrouble();
  if (trouble && !cluster.failure) outages.unshift(["Kafka is not answering.", trouble]);
  show(byId("outages"), outages.map(([title, detail]) => h("p.banner.bad", h("strong", title), " ", detail)));

  const snapshot = cluster.data?.picture;
  const state = (down, known) => (cluster.failure ? "connecting" : down ? "down" : known ? "live" : "connecting");
  show(
    byId("links"),
    !user.may_act && h("span.note", "Viewer"),
    badge(state(trouble, snapshot), "Kafka"),
    badge(state(failures.has("database"), audits.data), "Database"),
  );
  document.body.classList.toggle("stale", Boolean(trouble || cluster.failure));
  show(byId("customers"), snapshot?.customers.map((value) => h("option", { value })));
  show(byId("provider-names"), snapshot?.providers.map(({ name }) => h("option", { value: name })));
  if (currentView() === "overview" && live) {
    show(byId("incidents"), incidents(live, audits.data));
    showOverview(snapshot, traffic.failure ? null : traffic.data, audits.data);
  }
  if (currentView() === "audit") showAudit(audits.data);
}

function switchView(values) {
  const view = currentView();
  const isBuilt = Object.hasOwn(BUILT, view);
  const focused = document.activeElement;
  stopWatching();
  for (const main of document.querySelectorAll("main")) main.hidden = main.id !== (isBuilt ? "built-view" : `${view}-view`);
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = [view, `${view}s`].includes(link.search.slice(6)) ? "page" : null;
  document.title = `${values.name ?? view[0].toUpperCase() + view.slice(1)} · Heliograph`;
  byId("built-view").replaceChildren(...(isBuilt ? [BUILT[view](values)].flat() : []));
  if (!isBuilt) FIXED[view](values);
  // The keyboard goes on from the field that was typed in, or else from the top of the new view.
  if (focused.checkVisibility()) return;
  const main = document.querySelector("main:not([hidden])");
  ((focused.name && main.querySelector(`[name=${focused.name}]`)) || main).focus();
}

followTheme();
routeDagLinks();
followActions();
followPointer(byId("tip"));
byId("money-link").hidden = !user.sees_all;
byId("changes").hidden = !user.may_act;
show(byId("incident-actions"), actionButton("hold", "Hold…"), actionButton("cancel", "Cancel…"), actionButton("resend", "Resend…"));
followAddress(switchView);
