/** An approval shows in every tab: as a banner, in the title and the icon, and as a notification if those are allowed. */

import { call, root, sessionUrl } from "./api.js";
import { byId, element, link } from "./dom.js";

const tabsOfThisUser = new BroadcastChannel(`approvals ${root}`);
const icon = /** @type {HTMLLinkElement} */ (document.querySelector("link[rel=icon]"));
const plainIcon = icon.href;
let plainTitle = document.title;
/** @type {import("./api.js").Session[]} */
let waiting = [];
let latestRequest = 0;

/** @param {string} name */
export function setTitle(name) {
  plainTitle = `${name} · Glovebox`;
  document.title = `${waiting.length ? "Approval needed · " : ""}${plainTitle}`;
}

export async function checkWaiting() {
  const request = ++latestRequest;
  /** @type {{sessions: import("./api.js").Session[]}} */
  const { sessions } = await call("GET", "sessions?view=waiting");
  const known = waiting.map(({ id }) => id);
  if (request !== latestRequest || known.join() === sessions.map(({ id }) => id).join()) return;
  waiting = sessions;
  setTitle(plainTitle.replace(/ · Glovebox$/, ""));
  icon.href = waiting.length ? new URL("assets/alert.svg", root).href : plainIcon;
  const elsewhere = waiting.filter(({ id }) => sessionUrl(id).pathname !== location.pathname);
  byId("approval-alerts", HTMLElement).replaceChildren(
    ...elsewhere.map(({ id, title }) => element("p", "", "Approval needed in ", link(sessionUrl(id), title))),
  );
  for (const session of waiting) if (!known.includes(session.id)) notify(session);
}

/** For the tab that hears of an approval first. The others may be asleep until their next poll. */
export function announceChange() {
  tabsOfThisUser.postMessage(null);
  checkWaiting().catch(console.warn);
}

/** @param {import("./api.js").Session} session */
function notify({ id, title }) {
  if (document.hasFocus() || globalThis.Notification?.permission !== "granted") return;
  const notice = new Notification("Approval needed", { body: title, tag: id, requireInteraction: true });
  notice.onclick = () => {
    window.focus();
    if (sessionUrl(id).pathname !== location.pathname) location.assign(sessionUrl(id));
    notice.close();
  };
}

tabsOfThisUser.onmessage = () => checkWaiting().catch(console.warn);
