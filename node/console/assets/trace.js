// A trace, drawn from the readings to what they caused.

import {
  badge, card, clock, duration, faint, fieldsText, html, mono, routeHref, routeLink, show, table,
  taints, traceHref, wrap,
} from "./dom.js";
import { graph } from "./graph.js";

const summary = (hop) =>
  hop.state !== "found" ? hop.state : hop.count > 1 ? `${hop.count} records` : fieldsText(hop.fields);

function delay(hop) {
  if (hop.delay_ns === undefined) return "";
  return duration(hop.delay_ns) + (hop.delay_error_ns ? ` ± ${duration(hop.delay_error_ns)}` : "");
}

function draw(hops, room) {
  const vertices = hops.map((hop) => ({
    id: hop.hop,
    title: hop.route || "unknown route",
    lines: [[hop.node, ...(hop.taints ?? [])].filter(Boolean).join(" · "), summary(hop)],
    href: hop.route && routeHref(hop.route),
    tone: hop.state !== "found" ? "bad" : hop.taints.length ? "warn" : hop.via ? "" : "start",
  }));
  const edges = hops.filter((hop) => hop.via).map((hop) => {
    const [from, to] = hop.direction === "upstream" ? [hop.hop, hop.via] : [hop.via, hop.hop];
    return { from, to, label: delay(hop) };
  });
  return graph(vertices, edges, room);
}

export function tracePage(page, subject) {
  const input = html("input", {
    value: subject,
    placeholder: "A route, for its last record; or a record, trace, causality or correlation id",
    "aria-label": "What to trace",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = traceHref(input.value.trim());
  };
  page.add(html("form", { onsubmit }, input, html("button", {}, "Trace")));
  if (!subject) return page.add(faint("Each record on a route's page also links to its trace."));

  const [graphCard, picture] = card("Trace");
  const [hopsCard, list] = card("Hops");
  page.add(graphCard, hopsCard);
  const isRoute = /^(read|write|state|query|debug)(\.[\w-]+){4,6}$/.test(subject);
  let whole = false;
  page.every(2000, async () => {
    if (whole) return;
    const hops = await page.query("trace", isRoute ? { route: subject } : { id: subject });
    whole = hops.length > 0 && hops.every(({ state }) => state !== "unreachable");
    show(picture, hops.length ? draw(hops, picture.clientWidth) : faint("No hop was found."));
    show(list, table(hops, {
      Direction: (hop) => badge(hop.direction),
      Route: (hop) => hop.route && routeLink(hop.route),
      Node: (hop) => hop.node,
      "Time (UTC)": (hop) => clock(hop.time),
      Delay: delay,
      Records: (hop) => wrap(mono(summary(hop)), " ", taints(hop.taints)),
    }, "None."));
  });
}
