/** The list of sessions, with its search. */

import { call, sessionUrl } from "./api.js";
import { checkWaiting } from "./approval-alerts.js";
import { byId, element, link, tabs } from "./dom.js";
import { ago } from "./format.js";
import { checkShares } from "./new-shares.js";
import { marked } from "./search-highlight.js";

const REFRESH_MS = 10_000;
/** @type {Record<string, string>} */
const EMPTY = {
  open: "Your sessions will be listed here.",
  shared: "Nobody has shared a session with you.",
  archived: "Archive a session to free its sandbox and keep its conversation.",
};

const [list, search, older] = [
  byId("sessions", HTMLElement),
  byId("search", HTMLInputElement),
  byId("older", HTMLElement),
];
let view = "open";
let pages = 1;
let latestRequest = 0;
let shown = "";
let typingTimer = 0;

export async function refreshSidebar() {
  const request = ++latestRequest;
  const q = search.value.trim();
  /** @type {import("./api.js").Session[]} */
  const sessions = [];
  // A search of one's own sessions covers the archive too.
  const query = new URLSearchParams(q && view === "open" ? { q } : { q, view });
  let next = null;
  for (let page = 0; page < pages && (page === 0 || next); page++) {
    if (next) query.set("after", next);
    const answer = await call("GET", `sessions?${query}`);
    sessions.push(...answer.sessions);
    next = answer.next;
  }
  if (request !== latestRequest) return;
  older.hidden = !next;
  byId("no-sessions", HTMLElement).textContent = sessions.length ? "" : q ? "Nothing matches." : EMPTY[view];
  draw(sessions.map(row));
}

/** @param {HTMLElement[]} rows */
function draw(rows) {
  const html = rows.map((made) => made.outerHTML).join();
  if (html === shown) return;
  shown = html;
  const focused = list.querySelector("a:focus")?.getAttribute("href");
  list.replaceChildren(...rows);
  [...list.querySelectorAll("a")].find(({ href }) => href === focused)?.focus();
}

/** @param {import("./api.js").Session} session */
function row({ id, title, state, project, owner, updated_at, excerpt, excerpt_seq }) {
  const facts = `${view === "shared" ? owner.name : project} · ${ago(updated_at)}`;
  const label = element("span", "state", state === "waiting" ? "needs approval" : state);
  const made = link(
    sessionUrl(id) + (excerpt_seq ? `?event=${excerpt_seq}&words=${encodeURIComponent(search.value)}` : ""),
    element("span", "name", title || "New session"),
    element("span", "facts", facts, label),
  );
  if (excerpt) made.append(element("span", "excerpt", ...marked(excerpt, search.value)));
  Object.assign(made.dataset, { session: id, state });
  if (made.pathname === location.pathname) made.ariaCurrent = "page";
  return element("li", "", made);
}

function startAgain() {
  pages = 1;
  refreshSidebar().catch((error) => byId("no-sessions", HTMLElement).replaceChildren(error.message));
}

export function focusSearch() {
  if (!search.checkVisibility()) byId("sidebar", HTMLElement).showPopover();
  search.focus();
  search.select();
}

// The results stay while the reader goes through them.
search.value ||= new URLSearchParams(location.search).get("words") ?? "";
search.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(startAgain, 200);
});
older.addEventListener("click", () => {
  pages++;
  refreshSidebar().catch(console.warn);
});
byId("sidebar", HTMLElement).addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const stops = [search, ...list.querySelectorAll("a")];
  stops[stops.findIndex((stop) => stop.matches(":focus")) + step]?.focus();
});
tabs(
  byId("views", HTMLElement),
  document.querySelector(".watching:not(:has(#claim))") ? "shared" : (sessionStorage.getItem("view") ?? view),
  (chosen) => {
    view = chosen;
    sessionStorage.setItem("view", view);
    startAgain();
  },
);

export async function countFiring() {
  const label = document.querySelector("#alerts span");
  if (!label) return;
  const { totals } = await call("GET", "sessions?view=firing&limit=1");
  label.textContent = totals.firing ? `${totals.firing} firing` : "";
}

function poll() {
  if (!document.hidden) Promise.all([countFiring(), checkShares()]).catch(console.warn);
  if (!document.hidden && !search.value) refreshSidebar().catch(console.warn);
  checkWaiting().catch(console.warn);
}
setInterval(poll, REFRESH_MS);
document.addEventListener("visibilitychange", poll);
Promise.all([countFiring(), checkShares()]).catch(console.warn);
checkWaiting().catch(console.warn);
