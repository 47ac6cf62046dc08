// The routes, and the way that one number would take.

import { customerLink, link, providerLink } from "./address.js";
import { user } from "./api.js";
import { h } from "./dom.js";
import { exact, percent } from "./format.js";
import { field, loaded, pager, panel, searchForm } from "./panels.js";
import { badge, empty, table } from "./parts.js";
import { wrapped } from "./peer.js";

const ORDERS = {
  failover: "in the route's order",
  weights: "drawn by weight",
  "least-cost": "cheapest first",
  quality: "in the route's order, among those that are delivering",
};

export function routesPage({ number, customer, sender, start }) {
  const form = searchForm(
    { view: "routes" },
    "Try it",
    field("Number", "number", { required: "", placeholder: "+44 7700 900123" }),
    field("Customer", "customer", { list: "customers", placeholder: "Any" }),
    field("From", "sender", { placeholder: "Any" }),
  );
  return [
    panel("Try a number", [form, number && loaded("route", { number, customer, sender }, 0, way)]),
    panel("Routes", loaded("routes", { start }, 10_000, list), link({ view: "history" }, "History")),
  ];
}

function way({ lines, strategy, offers }) {
  const price = (offer) => (offer.price !== null ? `${exact(offer.price)} ${offer.currency ?? ""}` : user.sees_all ? "none" : "hidden");
  const cells = (offer) => [[providerLink(offer.name), " ", !offer.enabled && badge("disabled")], price(offer), percent(offer.share), wrapped(offer.rewrite)];
  return [
    h("div.prose", lines.map((line) => h("p", line)), h("p.note", `Providers, ${ORDERS[strategy]}:`)),
    table(["Provider", "#Price", "#Share", "Rewritten"], offers.map(cells)),
  ];
}

function list(page) {
  function matches(route) {
    const words = [route.country && `to ${route.country}`, route.prefix && `to +${route.prefix}`, route.sender && `from ${route.sender}`];
    return [...words, route.has_more && "further conditions"].filter(Boolean).join(", ") || "everything";
  }
  const providers = (route) => wrapped(route.providers.map((name, index) => [index > 0 && ", ", providerLink(name)]));
  const cells = (route) => [route.name, matches(route), customerLink(route.customer) ?? "any", providers(route), route.strategy];
  return [page.total ? table(["Route", "Matches", "Customer", "Providers", "Strategy"], page.rows.map(cells)) : empty("No routes yet."), pager(page)];
}
