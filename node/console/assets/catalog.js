// Every route, searchable.

import { badge, card, faint, html, routeLink, show, table, wrap } from "./dom.js";

const SHOWN = 300;

export function catalogPage(page, searched) {
  const search = html("input", {
    type: "search",
    value: searched,
    placeholder: "Search routes, nodes, fields and descriptions; type debug or query for those planes",
    "aria-label": "Search",
    oninput: draw,
  });
  const [listCard, list] = card("Catalog");
  let routes = [];

  function draw() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const found = routes.filter((row) => {
      const text = [row.route, row.node, row.schema, row.fields, row.description].join(" ").toLowerCase();
      const plane = row.route.split(".")[0];
      const planeWanted = !["debug", "query"].includes(plane) || words.some((word) => word.startsWith(plane));
      return planeWanted && words.every((word) => text.includes(word));
    });
    show(list,
      table(found.slice(0, SHOWN), {
        Route: (row) => routeLink(row.route),
        Node: (row) => [row.node, " ", row.rival && badge(`also claimed by ${row.rival}`, "bad")],
        Schema: (row) => html("span", { title: row.fields?.join(", ") }, row.schema),
        Kept: (row) => row.retained && [badge("retained", "good"), row.copies.map((copy) => badge(`copy on ${copy}`))],
        Description: (row) => wrap(row.description),
      }, "No route matches."),
      found.length > SHOWN && faint(`${found.length - SHOWN} more; narrow the search.`));
  }

  page.add(search, listCard);
  page.every(5000, async () => {
    routes = await page.query("catalog", { pattern: "*" });
    draw();
  });
}
