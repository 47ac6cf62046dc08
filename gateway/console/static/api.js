// Asks the console's routes.

const TIMEOUT_MS = 40_000;

/** `source` says whose fault it is: login, airflow, database or request. */
class Failure extends Error {
  constructor(source, message) {
    super(message);
    this.source = source;
  }
}

export function url(path, parameters = {}) {
  return `api/${path}?${new URLSearchParams(Object.entries(parameters).filter(([, value]) => value))}`;
}

export async function get(path, parameters) {
  const response = await fetch(url(path, parameters), { signal: AbortSignal.timeout(TIMEOUT_MS) }).catch(() => null);
  const body = await response?.json().catch(() => null);
  if (response?.ok && body) return body;
  if ([401, 403].includes(response?.status)) throw new Failure("login", "Reload the page to log in again.");
  const detail = typeof body?.detail === "string" ? body.detail : null;
  if (response?.status === 422) throw new Failure("request", detail ?? "Check what you entered.");
  if (response?.status === 503 && detail) throw new Failure("database", detail);
  throw new Failure("airflow", "Traffic does not depend on it. This page keeps trying.");
}

/**
 * Keeps the last answer and the last failure in the object that it returns, and rests while the tab is hidden.
 * `refresh()` asks at once.
 */
export function poll(path, parameters, everyMs, changed) {
  let timer;
  let turn = 0;
  const feed = { data: null, failure: null, refresh };

  async function refresh() {
    clearTimeout(timer);
    const mine = ++turn;
    const outcome = await get(path, parameters()).then((data) => ({ data, failure: null }), (failure) => ({ failure }));
    if (mine !== turn) return;
    Object.assign(feed, outcome);
    timer = setTimeout(() => document.hidden || refresh(), everyMs);
    changed();
  }

  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  refresh();
  return feed;
}
