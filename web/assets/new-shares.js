/** Tells the user of sessions that others have shared with them, until they open or dismiss each. */

import { call, sessionUrl } from "./api.js";
import { button, byId, element, link } from "./dom.js";

const MOST_COUNTED = 50;
/** @type {string | undefined} */
let shown;

/** @param {string[]} sessionIds */
export async function noteSeen(...sessionIds) {
  await Promise.all(sessionIds.map((id) => call("PUT", `sessions/${id}/seen`)));
  await checkShares();
}

export async function checkShares() {
  /** @type {{sessions: import("./api.js").Session[]}} */
  const { sessions } = await call("GET", `sessions?view=unseen&limit=${MOST_COUNTED}`);
  const unseen = sessions.filter(({ id }) => sessionUrl(id).pathname !== location.pathname);
  const ids = unseen.map(({ id }) => id);
  if (shown === ids.join()) return;
  shown = ids.join();
  byId("unseen", HTMLElement).textContent = unseen.length ? `${unseen.length} new` : "";
  const notices = unseen.slice(0, 1).map(({ id, title, owner }) => {
    const others = unseen.length > 1 ? `, and ${unseen.length - 1} more are under Shared` : "";
    const text = element(
      "span",
      "",
      `${owner.name} has shared `,
      link(sessionUrl(id), title || "a session"),
      ` with you${others}.`,
    );
    return element(
      "p",
      "",
      text,
      button("quiet", "Dismiss", () => noteSeen(...ids).catch(console.warn)),
    );
  });
  byId("new-shares", HTMLElement).replaceChildren(...notices);
}
