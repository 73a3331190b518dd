// Builds elements. Text only ever becomes text nodes, so markup in a payload stays text.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const faint = (text) => html("p", { class: "faint" }, text);
export const mono = (text) => html("span", { class: "mono" }, text);
export const wrap = (...content) => html("span", { class: "wrap" }, content);
export const badge = (text, tone = "") => html("span", { class: `badge ${tone}` }, text);
export const taints = (names = []) => names.map((name) => badge(name, "warn"));
export const routeHref = (route) => `#/route/${encodeURIComponent(route)}`;
export const traceHref = (id) => `#/trace/${encodeURIComponent(id)}`;
export const routeLink = (route) => html("a", { href: routeHref(route), class: "mono" }, route);
export const cut = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// Leaves what has not changed alone, so that a selection or a click survives a refresh.
export function show(place, ...content) {
  const next = fill(place.cloneNode(false), {}, content);
  if (!next.isEqualNode(place)) place.replaceChildren(...next.childNodes);
}

// A titled card, and the place in it for show().
export function card(title, kind = "") {
  const body = html("div", { class: "body" }, faint("Loading…"));
  return [html("section", { class: `card ${kind}` }, html("h2", {}, title), body), body];
}

export const tiles = (figures) =>
  Object.entries(figures).map(([name, value]) =>
    html("div", { class: "card" }, html("span", { class: "faint" }, name), html("b", {}, value)));

// `columns` maps each heading to a function of a row.
export function table(rows, columns, empty) {
  if (!rows.length) return faint(empty);
  return html("table", {},
    html("thead", {}, html("tr", {}, Object.keys(columns).map((name) => html("th", {}, name)))),
    html("tbody", {}, rows.map((row) =>
      html("tr", {}, Object.values(columns).map((cell) => html("td", {}, cell(row)))))));
}

export const definitions = (pairs) =>
  html("dl", {}, pairs.map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]));

export const number = (value) => String(Number(value.toPrecision(6)));

export function valueText(value) {
  if (typeof value === "number") return Number.isInteger(value) ? String(value) : number(value);
  return typeof value === "string" ? value : JSON.stringify(value);
}

export const fieldsText = (fields) =>
  Object.entries(fields ?? {}).map(([name, value]) => `${name}=${valueText(value)}`).join("  ");

function scaled(value, units) {
  const [name, size] = units.findLast(([, least]) => Math.abs(value) >= least) ?? units[0];
  return `${Number((value / size).toPrecision(3))}${name}`;
}

export const count = (value) => scaled(value, [["", 1], [" k", 1e3], [" M", 1e6], [" G", 1e9]]);
export const size = (bytes) => scaled(bytes, [[" B", 1], [" kB", 1e3], [" MB", 1e6], [" GB", 1e9]]);
export const duration = (ns) =>
  scaled(ns, [[" µs", 1e3], [" ms", 1e6], [" s", 1e9], [" min", 6e10], [" h", 3.6e12]]);
export const clock = (time) => (time ? time.slice(11, 23) : "–");
