// What was asked of each device, what it reports, and what is in effect.

import { badge, faint, html, routeLink, show, table, taints, valueText } from "./dom.js";

const STATES = ["desired", "reported", "effective"];

function shadow(row) {
  const names = [...new Set(STATES.flatMap((state) => Object.keys(row[state] ?? {})))];
  const value = (state) => (name) => (row[state]?.[name] === undefined ? "–" : valueText(row[state][name]));
  const facts = [row.device && `device ${row.device}`, `on ${row.node}`, `version ${row.version}`, row.writer && `by ${row.writer}`];
  return html("section", { class: "card" },
    html("p", {}, routeLink(row.route)),
    faint(facts.filter(Boolean).join(" · ")),
    html("p", {}, row.state && badge(row.state), row.pending > 0 && badge(`${row.pending} pending`, "warn"), taints(row.taints)),
    html("div", { class: "body" }, table(names, {
      Field: (name) => name,
      Desired: value("desired"),
      Reported: value("reported"),
      Effective: value("effective"),
    }, "Nothing has been written or reported yet.")));
}

export function shadowsPage(page) {
  const list = html("div", { class: "shadows" });
  page.add(list);
  page.every(1000, async () => {
    const rows = await page.query("shadow");
    show(list, rows.length ? rows.map(shadow) : faint("This mesh has no write bindings."));
  });
}
