// The numeric fields of some records against time, with their gaps.

import { clock, faint, html, number, show, svg, valueText } from "./dom.js";

const HEIGHT = 240;
const MARGIN = { left: 62, right: 8, top: 10, bottom: 24 };
const COLOURS = 6;

function ticks(low, high) {
  const rough = (high - low) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

// Event time where records have it. Those that arrived together are spread out by their order.
function abscissas(rows) {
  const times = rows.map((row) => row.logical_ns ?? Date.parse(row.time));
  const rising = times.every((time, index) => !index || time > times[index - 1]);
  return rising ? times : rows.map((_, index) => index);
}

function chart(rows, series, width) {
  const values = series.flatMap(({ name }) => rows.map((row) => row.fields?.[name])).filter(Number.isFinite);
  const [low, high] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
  const spread = Math.max(Math.abs(low) * 1e-3, 1);
  const marks = high - low > Math.abs(low) * 1e-9 ? ticks(low, high) : ticks(low - spread, high + spread);
  const along = abscissas(rows);
  const x = (index) =>
    MARGIN.left + ((along[index] - along[0]) / (along.at(-1) - along[0] || 1)) * (width - MARGIN.left - MARGIN.right);
  const floor = HEIGHT - MARGIN.bottom;
  const y = (value) => floor - ((value - marks[0]) / (marks.at(-1) - marks[0])) * (floor - MARGIN.top);
  const path = (name) => rows.map((row, index) => {
    if (!Number.isFinite(row.fields?.[name])) return "";
    const point = `${x(index).toFixed(1)} ${y(row.fields[name]).toFixed(1)}`;
    return Number.isFinite(rows[index - 1]?.fields?.[name]) ? `L${point}` : `M${point}h0`;
  }).join("");
  return svg("svg", { width, height: HEIGHT, role: "img", "aria-label": "Recent values" },
    marks.map((mark) => [
      svg("line", { class: "grid", x1: MARGIN.left, x2: width - MARGIN.right, y1: y(mark), y2: y(mark) }),
      svg("text", { class: "faint", x: MARGIN.left - 8, y: y(mark) + 4, "text-anchor": "end" },
        Math.abs(mark) >= 1e7 ? mark.toExponential(2) : number(mark)),
    ]),
    rows.map((row, index) => row.cause && svg("line", { class: "gap", x1: x(index), x2: x(index), y1: MARGIN.top, y2: floor })),
    series.map(({ name, colour }) => svg("path", { class: `series ${colour}`, d: path(name) })),
    svg("text", { class: "faint", x: MARGIN.left, y: HEIGHT - 4 }, clock(rows[0].time)),
    svg("text", { class: "faint", x: width - MARGIN.right, y: HEIGHT - 4, "text-anchor": "end" }, `${clock(rows.at(-1).time)} UTC`));
}

// A counter or a timestamp would flatten the readings beside it, so it starts switched off.
function onlyRises(rows, name) {
  const values = rows.map((row) => row.fields?.[name]).filter(Number.isFinite);
  return values.length > 2 && values.every((value, index) => !index || value > values[index - 1]);
}

// Returns the function that draws records in `place`.
export function plot(place) {
  const chosen = new Map();
  const [legend, picture] = [html("div", { class: "legend" }), html("div")];
  let drawn = [];
  legend.addEventListener("pointerdown", (event) => toggle(event.target));
  legend.addEventListener("click", (event) => event.detail === 0 && toggle(event.target));
  place.replaceChildren(legend, picture);

  function toggle(button) {
    if (!button.name) return;
    chosen.set(button.name, button.ariaPressed !== "true");
    draw(drawn);
  }

  function draw(rows) {
    drawn = rows;
    const last = rows.findLast((row) => row.fields)?.fields ?? {};
    const names = Object.keys(last).filter((name) => Number.isFinite(last[name]));
    const readings = names.filter((name) => !onlyRises(rows, name));
    const usual = (readings.length ? readings : names).slice(0, COLOURS);
    const series = names.map((name, index) =>
      ({ name, colour: `s${index % COLOURS}`, on: chosen.get(name) ?? usual.includes(name) }));
    show(legend, series.map(({ name, colour, on }) =>
      html("button", { name, class: colour, "aria-pressed": on }, `${name} ${valueText(last[name])}`)));
    show(picture, names.length
      ? chart(rows, series.filter(({ on }) => on), place.clientWidth)
      : faint(rows.length ? "These records have no numbers to plot." : "No record yet."));
  }
  return draw;
}
