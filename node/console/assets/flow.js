// The dataflow: routes, devices and the edges between them.

import { rates } from "./api.js";
import { card, count, faint, html, routeHref, show } from "./dom.js";
import { graph } from "./graph.js";

const DRAWN = 300;

function draw(topology, stats, room) {
  const figures = new Map(stats.filter(({ role }) => role === "owner").map((row) => [row.route, row]));
  const vertices = new Map();
  const addRoute = (route, node) => {
    const own = figures.get(route);
    vertices.set(route, {
      id: route,
      title: route,
      lines: [[node, own && `${count(own.rate)}/s`].filter(Boolean).join(" · ")],
      href: routeHref(route),
      tone: own?.blocked ? "warn" : own?.rate ? "good" : "",
    });
  };
  // A device has a vertex for each direction, so that its commands do not fold the picture back.
  const end = (edge, side) => {
    const id = edge[side] || `${side} ${edge.label}`;
    if (!edge[side]) vertices.set(id, { id, title: edge.label, lines: [`${edge.kind} on ${edge.node}`], round: true });
    else if (!vertices.has(id)) addRoute(id);
    return id;
  };
  for (const row of topology) if (row.type === "route") addRoute(row.route, row.node);
  const edges = topology.filter(({ type }) => type === "edge").map((edge) => ({
    from: end(edge, "from"),
    to: end(edge, "to"),
    dashed: edge.boundary,
  }));
  for (const edge of topology.filter(({ type, from, to, label }) => type === "edge" && from && to && label))
    vertices.get(edge.to).lines[1] = edge.label;
  if (vertices.size > DRAWN) return faint(`${vertices.size} routes are too many to draw; narrow the pattern.`);
  return vertices.size ? graph([...vertices.values()], edges, room) : faint("No route matches.");
}

export function flowPage(page, pattern) {
  const [flowCard, picture] = card("Dataflow");
  const input = html("input", { value: pattern, placeholder: "A pattern, such as *.engine.*", "aria-label": "Pattern" });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = `#/flow/${encodeURIComponent(input.value.trim())}`;
  };
  const withRates = rates();
  page.add(html("form", { onsubmit }, input, html("button", {}, "Draw")), flowCard);
  page.every(2000, async () => {
    const [topology, stats] = await Promise.all([page.query("topology", { pattern }), page.optional("stats", { pattern })]);
    show(picture, draw(topology, withRates(stats), picture.clientWidth));
  });
}
