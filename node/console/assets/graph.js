// Draws a directed graph in layers: left to right, or top to bottom where the page is narrow.

import { cut, svg } from "./dom.js";

const LINE = 16;
const CHARACTER = 7.4;

// An arrow along a cubic curve through four points, with a label at its middle.
export function wire([a, b, c, d], { label = "", tone = "", dashed = false }) {
  const angle = (Math.atan2(d.y - c.y, d.x - c.x) * 180) / Math.PI;
  const middle = (axis) => (a[axis] + 3 * b[axis] + 3 * c[axis] + d[axis]) / 8;
  return svg("g", { class: `wire ${tone} ${dashed ? "dashed" : ""}` },
    svg("title", {}, label),
    svg("path", { class: "line", d: `M${a.x} ${a.y}C${b.x} ${b.y} ${c.x} ${c.y} ${d.x} ${d.y}` }),
    svg("path", { class: "tip", d: "M0 0l-9 4v-8z", transform: `translate(${d.x} ${d.y}) rotate(${angle})` }),
    svg("text", { class: "faint", x: middle("x"), y: middle("y") - 8, "text-anchor": "middle" }, cut(label, 17)));
}

// Each vertex goes one layer past its furthest input; an edge that closes a cycle does not count.
function arrange(vertices, edges) {
  const inputs = new Map(vertices.map((vertex) => [vertex.id, []]));
  for (const edge of edges) inputs.get(edge.to).push(edge.from);
  const depths = new Map();
  const depthOf = (id) => {
    if (!depths.has(id)) {
      depths.set(id, -1);
      depths.set(id, Math.max(-1, ...inputs.get(id).map(depthOf)) + 1);
    }
    return depths.get(id);
  };
  const layers = [];
  for (const vertex of vertices) (layers[depthOf(vertex.id)] ??= []).push(vertex);

  // A vertex stays level with its inputs where there is room, which keeps chains straight.
  const places = new Map();
  layers.forEach((layer, depth) => {
    const wish = ({ id }) => {
      const known = inputs.get(id).filter((input) => places.has(input));
      return known.length ? known.reduce((sum, input) => sum + places.get(input).slot, 0) / known.length : 0;
    };
    const linked = ({ id }) => edges.some((edge) => edge.from === id || edge.to === id);
    let slot = -1;
    const wishes = layer.map((vertex) => [vertex, wish(vertex), linked(vertex)]);
    for (const [vertex, wanted] of wishes.sort((a, b) => b[2] - a[2] || a[1] - b[1])) {
      slot = Math.max(slot + 1, wanted);
      places.set(vertex.id, { depth, slot });
    }
  });
  return places;
}

function box(vertex, { x, y }, width, height) {
  const most = Math.floor((width - 16) / (CHARACTER - 1));
  const group = svg("g", { class: `vertex ${vertex.tone ?? ""}`, transform: `translate(${x} ${y})` },
    svg("title", {}, [vertex.title, ...vertex.lines].join("\n")),
    svg("rect", { class: "shape", width, height, rx: vertex.round ? height / 2 : 8 }),
    svg("text", { class: "title", x: width / 2, y: 21, "text-anchor": "middle" }, cut(vertex.title, most)),
    vertex.lines.map((line, index) =>
      svg("text", { class: "faint", x: width / 2, y: 21 + LINE * (index + 1), "text-anchor": "middle" }, cut(line, most))));
  return vertex.href ? svg("a", { href: vertex.href }, group) : group;
}

// Vertices have id, title and lines, and may have href, tone and round. Edges have from and to.
export function graph(vertices, edges, room) {
  const places = arrange(vertices, edges);
  const longest = Math.max(18, ...vertices.map((vertex) => vertex.title.length));
  const width = Math.min(longest * CHARACTER + 24, 300);
  const height = 33 + LINE * Math.max(...vertices.map((vertex) => vertex.lines.length));
  const upright = room < 700;
  const between = edges.some(({ label }) => label) ? 112 : 56;
  const corner = (id) => {
    const { depth, slot } = places.get(id);
    return upright
      ? { x: 2 + slot * (width + 20), y: 2 + depth * (height + 52) }
      : { x: 2 + depth * (width + between), y: 2 + slot * (height + 22) };
  };
  const curve = (edge) => {
    const [from, to] = [corner(edge.from), corner(edge.to)];
    const a = upright ? { x: from.x + width / 2, y: from.y + height } : { x: from.x + width, y: from.y + height / 2 };
    const d = upright ? { x: to.x + width / 2, y: to.y } : { x: to.x, y: to.y + height / 2 };
    const [dx, dy] = upright ? [0, 26] : [between / 2, 0];
    return [a, { x: a.x + dx, y: a.y + dy }, { x: d.x - dx, y: d.y - dy }, d];
  };
  const corners = vertices.map((vertex) => corner(vertex.id));
  const full = {
    x: Math.max(...corners.map(({ x }) => x)) + width + 4,
    y: Math.max(...corners.map(({ y }) => y)) + height + 4,
  };
  const scale = Math.min(1, Math.max(0.75, room / full.x));
  return svg("svg", { width: full.x * scale, height: full.y * scale, viewBox: `0 0 ${full.x} ${full.y}` },
    edges.map((edge) => wire(curve(edge), edge)),
    vertices.map((vertex) => box(vertex, corner(vertex.id), width, height)));
}
