// The map of nodes and links.

import { rates } from "./api.js";
import { badge, card, count, cut, html, routeLink, show, size, svg, table, tiles } from "./dom.js";
import { wire } from "./graph.js";

const TONES = { alive: "good", up: "good", suspect: "warn", blocked: "warn", dead: "bad", down: "bad" };
const SEVERITY = ["up", "blocked", "down"];
const sum = (rows, key) => rows.reduce((total, row) => total + row[key], 0);

// One link for each direction between two nodes, as bad as its worst stream.
function linksOf(topology, stats) {
  const links = new Map();
  const rateAt = new Map(stats.map((row) => [`${row.route} ${row.node}`, row.rate]));
  for (const row of topology.filter(({ type }) => type === "link")) {
    const key = `${row.from} ${row.to}`;
    if (!links.has(key)) links.set(key, { from: row.from, to: row.to, state: "up", routes: new Set(), rate: 0 });
    const link = links.get(key);
    if (SEVERITY.indexOf(row.state) > SEVERITY.indexOf(link.state)) link.state = row.state;
    if (!link.routes.has(row.route)) link.rate += rateAt.get(`${row.route} ${row.to}`) ?? 0;
    link.routes.add(row.route);
  }
  return [...links.values()];
}

function map(members, links) {
  const reach = members.length > 1 ? Math.max(125, members.length * 15) : 0;
  const places = new Map(members.map(({ name }, index) => {
    const angle = (2 * Math.PI * index) / members.length - (members.length === 2 ? Math.PI : Math.PI / 2);
    return [name, { x: 1.35 * reach * Math.cos(angle), y: reach * Math.sin(angle) }];
  }));
  const curve = (from, to) => {
    const length = Math.hypot(to.x - from.x, to.y - from.y);
    const [dx, dy] = [(to.x - from.x) / length, (to.y - from.y) / length];
    const at = (along, aside) => ({ x: from.x + dx * along + dy * aside, y: from.y + dy * along - dx * aside });
    return [at(40, 6), at(length * 0.4, 22), at(length * 0.6, 22), at(length - 42, 6)];
  };
  const heights = [...places.values()].map(({ y }) => y);
  const [top, half] = [Math.min(...heights) - 50, Math.max(1.35 * reach + 55, 220)];
  return svg("svg", { class: "map", viewBox: `${-half} ${top} ${2 * half} ${Math.max(...heights) + 50 - top}` },
    links.filter(({ from, to }) => from !== to && places.has(from) && places.has(to)).map((link) =>
      wire(curve(places.get(link.from), places.get(link.to)), {
        label: link.state === "up" ? `${count(link.rate)}/s` : link.state,
        tone: TONES[link.state],
        dashed: link.state === "down",
      })),
    members.map(({ name, state }) =>
      svg("a", { href: `#/catalog/${name}` },
        svg("g", { class: `vertex ${TONES[state] ?? ""}`, transform: `translate(${places.get(name).x} ${places.get(name).y})` },
          svg("title", {}, name),
          svg("circle", { class: "shape", r: 36 }),
          svg("text", { class: "title", "text-anchor": "middle" }, cut(name, 9)),
          svg("text", { class: "faint", y: 15, "text-anchor": "middle" }, state)))));
}

export function meshPage(page) {
  const figures = html("div", { class: "tiles" });
  const [mapCard, picture] = card("Nodes and links", "half");
  const [nodesCard, nodes] = card("Members", "half");
  const [busyCard, busy] = card("Busiest routes");
  const withRates = rates();
  page.add(figures, mapCard, nodesCard, busyCard);
  page.every(1000, async () => {
    const [members, topology, stats] = await Promise.all(
      [page.query("members"), page.optional("topology"), page.optional("stats").then(withRates)]);
    const links = linksOf(topology, stats);
    const owned = stats.filter(({ role }) => role === "owner").sort((a, b) => b.rate - a.rate);
    show(figures, tiles({
      "Nodes alive": `${members.filter(({ state }) => state === "alive").length} of ${members.length}`,
      Routes: sum(members, "routes"),
      "Records a second": count(sum(owned, "rate")),
      Stored: size(sum(stats, "stored_bytes")),
    }));
    show(picture, map(members, links));
    show(nodes,
      table(members, {
        Node: (row) => row.name,
        State: (row) => badge(row.state, TONES[row.state]),
        Address: (row) => row.address || (row.via ? `through ${row.via}` : "dials out"),
        Routes: (row) => row.routes,
      }),
      html("br"),
      table(links, {
        Link: (row) => `${row.from} → ${row.to}`,
        State: (row) => badge(row.state, TONES[row.state]),
        Streams: (row) => row.routes.size,
        "Records/s": (row) => count(row.rate),
      }, "No stream crosses a link at present."));
    show(busy, table(owned.slice(0, 10), {
      Route: (row) => routeLink(row.route),
      Node: (row) => row.node,
      "Records/s": (row) => count(row.rate),
      Lag: (row) => [count(row.lag), " ", row.blocked && badge("blocked", "warn")],
      Gaps: (row) => row.gaps,
      Stored: (row) => size(row.stored_bytes),
    }, stats.failure ?? "No route to show."));
  });
}
