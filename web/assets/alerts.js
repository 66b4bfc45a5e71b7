/** The Alerts page. It asks again every two seconds. */

import { call, isRefusal, sessionUrl } from "./api.js";
import { attempt, button, byId, element, link } from "./dom.js";
import { ago } from "./format.js";
import { countFiring } from "./sidebar.js";

/** @typedef {import("./api.js").Session & {alert: import("./api.js").Alert}} AlertSession */

const REFRESH_MS = 2000;
const WORK = {
  queued: "Queued",
  running: "Investigating",
  ended: "Investigated",
  failed: "The investigation failed",
  skipped: "Not investigated",
};

const more = byId("more-alerts", HTMLElement);
/** @type {Map<string, string>} What each list shows. */
const shown = new Map();
let pages = 1;

/** @param {string} view */
async function fetchPages(view) {
  /** @type {AlertSession[]} */
  const sessions = [];
  let [next, queued] = ["", {}];
  for (let page = 0; page < pages && (page === 0 || next); page++) {
    const answer = await call("GET", `sessions?view=${view}${next && `&after=${next}`}`);
    sessions.push(...answer.sessions);
    next = answer.next;
    queued = answer.totals?.queued;
  }
  return { sessions, queued, hasMore: Boolean(next) };
}

/** @param {AlertSession} session */
function row({ id, title, owner, alert }) {
  const work = alert.investigation === "claimed" ? `Claimed by ${owner.name}` : WORK[alert.investigation];
  const facts = [
    alert.source,
    `began ${ago(alert.began_at)}`,
    `sent ${alert.count === 1 ? "once" : `${alert.count} times`}`,
  ];
  const about = element(
    "div",
    "",
    element(
      "p",
      "name",
      alert.severity ? element("span", "severity", alert.severity) : "",
      link(sessionUrl(id), title),
    ),
    alert.finding ? element("p", "finding", alert.finding) : "",
    element("p", "facts", element("b", "", work), ` · ${facts.join(" · ")}`),
  );
  const made = element("li", "", about);
  Object.assign(made.dataset, { session: id, investigation: alert.investigation, urgency: alert.urgency });
  if (alert.investigation === "claimed") return made;
  const claim = button(alert.state === "firing" ? "primary" : "", "Claim", () =>
    attempt(() => call("POST", `sessions/${id}/claim`).then(() => location.assign(sessionUrl(id)))),
  );
  claim.ariaLabel = `Claim ${title}`;
  made.append(claim);
  return made;
}

/**
 * @param {string} id
 * @param {AlertSession[]} sessions
 */
function draw(id, sessions) {
  const list = byId(id, HTMLElement);
  const rows = sessions.map(row);
  const html = rows.map((made) => made.outerHTML).join();
  if (shown.get(id) === html) return;
  shown.set(id, html);
  const focused = list.querySelector(":focus");
  const place = focused && `[data-session="${focused.closest("li")?.dataset.session}"] ${focused.tagName}`;
  list.replaceChildren(...rows);
  if (place) /** @type {HTMLElement | null} */ (list.querySelector(place))?.focus();
}

async function refresh() {
  const [firing, all] = await Promise.all([fetchPages("firing"), fetchPages("alerts"), countFiring()]);
  const resolved = all.sessions.filter(({ alert }) => alert.state === "resolved");
  // By age, so that a row does not move away under the pointer with each step in its session.
  resolved.sort((a, b) => b.alert.began_at.localeCompare(a.alert.began_at));
  const queue = byId("queue", HTMLElement);
  const lines = Object.entries(firing.queued).map(([cause, count]) => `${count} queued. ${cause.replaceAll("`", "")}`);
  if (queue.textContent !== lines.join(" ")) queue.textContent = lines.join(" ");
  queue.hidden = lines.length === 0;
  byId("none-firing", HTMLElement).hidden = firing.sessions.length > 0;
  byId("resolved-title", HTMLElement).hidden = resolved.length === 0;
  more.hidden = !firing.hasMore && !all.hasMore;
  draw("firing", firing.sessions);
  draw("resolved", resolved);
}

async function poll() {
  const failure = document.hidden ? null : await refresh().catch((error) => error);
  if (isRefusal(failure)) return location.reload();
  byId("offline", HTMLElement).hidden = !failure;
  setTimeout(poll, REFRESH_MS);
}

more.addEventListener("click", () => {
  pages++;
  attempt(refresh);
});
poll();
