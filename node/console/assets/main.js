// Chooses the page from the address, and runs its refreshes until another is chosen.

import { Unauthorized, answers, query } from "./api.js";
import { catalogPage } from "./catalog.js";
import { faint, html } from "./dom.js";
import { flowPage } from "./flow.js";
import { meshPage } from "./mesh.js";
import { routePage } from "./route.js";
import { shadowsPage } from "./shadows.js";
import { tracePage } from "./trace.js";

const PAGES = new Map(Object.entries(
  { "": meshPage, catalog: catalogPage, route: routePage, flow: flowPage, trace: tracePage, shadows: shadowsPage }));
const main = document.querySelector("main");
const notice = document.querySelector("#notice");
const troubles = new Map(); // By whatever reported each.
let leaving = new AbortController();

function report(source, text) {
  if (text) troubles.set(source, text);
  else troubles.delete(source);
  notice.textContent = [...new Set(troubles.values())].join(" ");
  notice.hidden = !troubles.size;
}

answers.addEventListener("answer", ({ detail }) => {
  const silent = detail.missing.map(({ node }) => node).join(", ");
  document.querySelector("#asked").textContent = `node ${detail.node}`;
  report(detail.query, silent && `No reply from ${silent}.`);
});

function askForToken() {
  leaving.abort();
  const input = html("input", { type: "password", placeholder: "Token", "aria-label": "Token" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", input.value.trim());
    open();
  };
  main.replaceChildren(
    faint(sessionStorage.getItem("token") ? "That token was refused." : "This node asks for a token."),
    html("form", { onsubmit }, input, html("button", {}, "Open")));
}

async function attempt(work, signal) {
  try {
    await work();
    report(work, "");
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof Unauthorized) askForToken();
    else report(work, error.message);
  }
}

function pageFor(signal) {
  const page = {
    signal,
    add: (...parts) => main.append(...parts),
    query: (name, parameters = {}) => query(name, parameters, signal),
    // For what the page can do without, as when the viewer may read but not debug.
    optional: (name, parameters) =>
      page.query(name, parameters).catch(({ message }) => Object.assign([], { failure: message })),
    async every(ms, work) {
      while (!signal.aborted) {
        if (!document.hidden) await attempt(work, signal);
        await new Promise((resolve) => setTimeout(resolve, ms));
      }
    },
  };
  return page;
}

function open() {
  leaving.abort();
  leaving = new AbortController();
  troubles.clear();
  report();
  main.replaceChildren();
  const [, name = "", subject = ""] = location.hash.split("/");
  const section = `#/${name === "route" ? "catalog" : name}`;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === section ? "page" : null;
  (PAGES.get(name) ?? meshPage)(pageFor(leaving.signal), decodeURIComponent(subject));
}

addEventListener("hashchange", open);
open();
