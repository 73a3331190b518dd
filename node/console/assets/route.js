// One route: its live plot, history, gaps, taints and descriptor.

import { rates, stream } from "./api.js";
import {
  badge, card, clock, count, cut, definitions, duration, faint, fieldsText, html, mono, routeLink,
  show, size, table, taints, tiles, traceHref, wrap,
} from "./dom.js";
import { plot } from "./plot.js";

const KEPT = 300;
const LISTED = 50;
const FAULTLESS = ["idle", "filtered", "no_publisher"];
// Past so many records a second the page samples, rather than pull the whole stream to the node.
const STREAMED_RATE = 200;

function recordsTable(rows) {
  return table(rows.toReversed(), {
    Offset: (row) => row.offset,
    "Time (UTC)": (row) => clock(row.time),
    Value: (row) => row.cause
      ? badge(`gap: ${row.missing || "some"} missing, ${row.cause}`, "bad")
      : wrap(mono(row.fields ? cut(fieldsText(row.fields), 400) : size(row.size)), " ", taints(row.taints)),
    "": (row) => !row.cause && html("a", { href: traceHref(row.id) }, "Trace"),
  }, "No record in this time.");
}

function descriptorOf(settings) {
  const blocks = [...new Set(settings.map(({ block }) => block))];
  const value = (row) => (row.block === "lineage" && row.value.includes(".") ? routeLink(row.value) : row.value);
  return html("div", { class: "blocks" }, blocks.map((block) =>
    html("div", {}, html("b", {}, block),
      definitions(settings.filter((row) => row.block === block).map((row) => [row.setting.replaceAll("_", " "), value(row)])))));
}

// Keeps `live.rows` up to date: by events while the route is slow, and by samples while it is fast.
async function follow(page, route, live) {
  const recent = await page.query("replay", { route, last: KEPT, limit: KEPT + 1 }).catch(() => null);
  live.rows = (recent ?? await page.query("latest", { route })).filter((row, index) => index || !row.cause);
  if (live.rate > STREAMED_RATE) return;
  const last = live.rows.at(-1);
  let [second, seen] = [0, 0];
  for await (const row of stream({ route, from: recent && last ? last.id : "last" }, page.signal)) {
    if (row.id !== last?.id) live.rows = [...live.rows.slice(1 - KEPT), row];
    const now = Math.floor(performance.now() / 1000);
    [second, seen] = [now, now === second ? seen + 1 : 1];
    if (seen > 2 * STREAMED_RATE || document.hidden) return;
  }
}

function historyCard(page, route, live) {
  const [section, list] = card("History", "short");
  const since = html("input", { placeholder: "From a time, such as 1h or 2025-06-01 14:30", "aria-label": "From" });
  const onsubmit = (event) => {
    event.preventDefault();
    live.browsing = Boolean(since.value.trim());
    if (!live.browsing) return show(list, recordsTable(live.rows.slice(-LISTED)));
    page.query("replay", { route, since: since.value.trim(), limit: 200 }).then(
      (rows) => show(list, recordsTable(rows)),
      (error) => show(list, faint(error.message)));
  };
  list.before(html("form", { onsubmit }, since, html("button", {}, "Show")));
  return [section, list];
}

export function routePage(page, route) {
  const live = { rows: [], rate: Infinity, browsing: false };
  const [about, verdict, figures] = [html("div"), html("div"), html("div", { class: "tiles" })];
  const [plotCard, picture] = card("Live");
  const [recordsCard, records] = historyCard(page, route, live);
  const [gapsCard, gaps] = card("Recent gaps", "half short");
  const [taintsCard, marks] = card("Taints", "half short");
  const [descriptorCard, descriptor] = card("Descriptor");
  page.add(html("div", {}, html("h1", {}, mono(route)), about, verdict),
    figures, plotCard, recordsCard, gapsCard, taintsCard, descriptorCard);

  const draw = plot(picture);
  let drawn;
  page.every(1000, () => follow(page, route, live));
  page.every(200, () => {
    if (drawn === live.rows) return;
    drawn = live.rows;
    draw(drawn);
    if (!live.browsing) show(records, recordsTable(drawn.slice(-LISTED)));
  });

  const withRates = rates();
  let sampled = false;
  page.every(1000, async () => {
    const stats = withRates(await page.optional("stats", { route }));
    const own = stats.find(({ role }) => role === "owner");
    live.rate = sampled ? own?.rate ?? 0 : Infinity;
    sampled = true;
    if (own) show(figures, tiles({
      "Records a second": count(own.rate),
      "Last record": own.idle_ns === undefined ? "–" : `${duration(own.idle_ns)} ago`,
      "Slowest reader": `${count(Math.max(...stats.map(({ lag }) => lag ?? 0)))} behind`,
      Stored: size(own.stored_bytes),
    }));
  });

  page.every(5000, async () => {
    const [[listing], settings, lost, tainted, [why]] = await Promise.all([
      page.query("catalog", { route }),
      page.query("describe", { route }),
      page.optional("gaps", { route, last: 10000 }),
      page.optional("taints", { route }),
      page.optional("why", { route }),
    ]);
    show(about, faint([`On ${listing.node}`, listing.schema, listing.description].filter(Boolean).join(" · ")));
    show(verdict, why && why.cause !== "none" && html("p", { class: FAULTLESS.includes(why.cause) ? "faint" : "warn" }, why.text));
    show(descriptor, descriptorOf(settings));
    show(gaps, table(lost.toReversed(), {
      "Time (UTC)": (row) => clock(row.time),
      Offset: (row) => row.offset,
      Missing: (row) => row.missing || "unknown",
      Cause: (row) => wrap(row.explanation),
    }, lost.failure ?? "None in the last 10,000 records."));
    show(marks, table(tainted.filter((row) => row.taints.length), {
      Scope: (row) => row.scope,
      Taints: (row) => taints(row.taints),
      Origin: (row) => row.origin,
      Note: (row) => row.note,
    }, tainted.failure ?? "None."));
  });
}
