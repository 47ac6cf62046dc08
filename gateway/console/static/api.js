// Asks the console's routes.

import { queryOf } from "./address.js";
import { leaveForLogin } from "./airflow.js";

const TIMEOUT_MS = 40_000;
const ACTION_TIMEOUT_MS = 180_000;
const RETRY_MS = 3000;
const OUTAGES = ["airflow", "kafka", "database"];

/** `source` says whose fault it is: login, role, airflow, kafka, database or request. */
class Failure extends Error {
  constructor(source, message, status) {
    super(message);
    Object.assign(this, { source, status });
  }
}

export const url = (path, parameters = {}) => `api/${path}?${queryOf(parameters)}`;
export const get = (path, parameters) => ask(url(path, parameters), { signal: AbortSignal.timeout(TIMEOUT_MS) });

export function post(target, body) {
  const headers = { "Content-Type": "application/json" };
  return ask(target, { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(ACTION_TIMEOUT_MS) });
}

async function ask(target, options) {
  const response = await fetch(target, options).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (response?.ok && body) return body;
  const status = response?.status;
  if (body?.source) throw new Failure(body.source, body.detail, status);
  // Airflow's own routes also answer 403 for a missing permission, and ours never do without a `source`.
  if (status === 401 || (status === 403 && target.startsWith("api/"))) {
    leaveForLogin();
    throw new Failure("login", "Your Airflow session has ended.", status);
  }
  if (status >= 400 && status < 500) {
    throw new Failure("request", typeof body?.detail === "string" ? body.detail : "Check what you entered.", status);
  }
  throw new Failure("airflow", "Airflow is not answering. Traffic does not depend on it.", status);
}

const feeds = new Set();

/**
 * Keeps the last answer and the last failure in the object that it returns, and rests while the tab is hidden.
 * `refresh()` asks at once, and `stop()` ends it. With no `everyMs`, it asks again only when it is refreshed,
 * or while an outage keeps it from an answer.
 */
export function poll(path, parameters, everyMs, changed) {
  let timer;
  let turn = 0;
  const feed = { data: null, failure: null, refresh, stop };

  async function refresh() {
    clearTimeout(timer);
    const mine = ++turn;
    const outcome = await get(path, parameters()).then((data) => ({ data, failure: null }), (failure) => ({ failure }));
    if (mine !== turn || outcome.failure?.source === "login") return;
    Object.assign(feed, outcome);
    const againMs = everyMs || (OUTAGES.includes(outcome.failure?.source) && RETRY_MS);
    if (againMs) timer = setTimeout(() => document.hidden || refresh(), againMs);
    changed(feed);
  }

  function stop() {
    clearTimeout(timer);
    turn++;
    feeds.delete(feed);
  }

  feeds.add(feed);
  refresh();
  return feed;
}

export const refreshAll = () => feeds.forEach((feed) => feed.refresh());

document.addEventListener("visibilitychange", () => document.hidden || refreshAll());

/** Who has logged in: `name`, `sees_all` and `may_act`. The server enforces these; the page only leaves things out. */
export const user = await get("user");
