/** An approval shows in every tab: as a banner, in the title and the icon, and as a notification if those are allowed. */

import { call, root, sessionUrl } from "./api.js";
import { byId, element, link } from "./dom.js";
import { showSecondApprovals } from "./second-approvals.js";

const tabsOfThisUser = new BroadcastChannel(`approvals ${root}`);
const icon = /** @type {HTMLLinkElement} */ (document.querySelector("link[rel=icon]"));
const plainIcon = icon.href;
let plainTitle = document.title;
/** @type {import("./api.js").Session[]} */
let waiting = [];
let isAnyWaiting = false;
let latestRequest = 0;

/** @param {string} name */
export function setTitle(name) {
  plainTitle = `${name} · Glovebox`;
  document.title = `${isAnyWaiting ? "Approval needed · " : ""}${plainTitle}`;
}

export async function checkWaiting() {
  const request = ++latestRequest;
  /** @type {[{sessions: import("./api.js").Session[]}, {approvals: import("./second-approvals.js").SecondApproval[]}]} */
  const [{ sessions }, { approvals }] = await Promise.all([
    call("GET", "sessions?view=waiting"),
    call("GET", "approvals"),
  ]);
  if (request !== latestRequest) return;
  for (const { event } of showSecondApprovals(approvals, announceChange)) notify(event.summary, event.approval_id);
  if (isAnyWaiting !== sessions.length + approvals.length > 0) {
    isAnyWaiting = !isAnyWaiting;
    setTitle(plainTitle.replace(/ · Glovebox$/, ""));
    icon.href = isAnyWaiting ? new URL("assets/alert.svg", root).href : plainIcon;
  }
  const known = waiting.map(({ id }) => id);
  if (known.join() === sessions.map(({ id }) => id).join()) return;
  waiting = sessions;
  const elsewhere = waiting.filter(({ id }) => sessionUrl(id).pathname !== location.pathname);
  byId("approval-alerts", HTMLElement).replaceChildren(
    ...elsewhere.map(({ id, title }) => element("p", "", "Approval needed in ", link(sessionUrl(id), title))),
  );
  for (const { id, title } of waiting) if (!known.includes(id)) notify(title, id, sessionUrl(id));
}

/** For the tab that hears of an approval first. The others may be asleep until their next poll. */
export function announceChange() {
  tabsOfThisUser.postMessage(null);
  checkWaiting().catch(console.warn);
}

/**
 * @param {string | undefined} body
 * @param {string} tag
 * @param {URL} [page] Where it can be answered, unless that is every page.
 */
function notify(body, tag, page) {
  if (document.hasFocus() || globalThis.Notification?.permission !== "granted") return;
  const notice = new Notification("Approval needed", { body, tag, requireInteraction: true });
  notice.onclick = () => {
    window.focus();
    if (page && page.pathname !== location.pathname) location.assign(page);
    notice.close();
  };
}

tabsOfThisUser.onmessage = () => checkWaiting().catch(console.warn);
