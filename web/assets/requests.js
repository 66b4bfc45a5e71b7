/** Requests to the outside: those that wait for the user, those that were only proposed, and the changes that have been made. */

import { approvalCard, showFirst } from "./approval-card.js";
import { byId, element } from "./dom.js";

export class Requests {
  /** @type {Map<string, HTMLElement>} */
  #waiting = new Map();
  /** @type {Map<string, HTMLElement>} */
  #statuses = new Map();
  /** @type {{seq: number, what: string}[]} Also those of calls that are not loaded. */
  changesOutside = [];

  /** @param {(approvalId: string, answer: import("./approval-card.js").Answer) => void} decide */
  constructor(decide) {
    this.decide = decide;
  }

  get waiting() {
    return this.#waiting.size > 0;
  }

  /** @param {import("./events.js").SessionEvent} event */
  add(event) {
    const list = byId("approvals", HTMLElement);
    if (event.type === "approval_requested") {
      const card = approvalCard(event, (answer) => this.decide(event.approval_id, answer));
      this.#waiting.set(event.approval_id, card);
      showFirst(list, [...this.#waiting.values()]);
    } else if (event.type === "approval_resolved") {
      this.#waiting.delete(event.approval_id);
      showFirst(list, [...this.#waiting.values()]);
    } else if (event.type === "request" && event.write && event.sent) {
      const [panel, status] = [
        byId("outside", HTMLElement),
        element("span", "", event.opaque ? "content not known" : "sent"),
      ];
      this.#statuses.set(event.request_id, status);
      this.changesOutside.push({ seq: event.seq ?? 0, what: event.summary ?? `${event.method} ${event.url}` });
      panel.hidden = false;
      panel.firstElementChild?.replaceChildren(
        `Changes made outside, which undo cannot reverse: ${this.#statuses.size}`,
      );
      const address = element("code", "", `${event.method} ${event.url}`);
      const what = event.summary ? [event.summary] : [address, event.opaque ? "" : ` as ${event.identity}`];
      panel.lastElementChild?.append(element("li", "", ...what, ": ", status));
    } else if (event.type === "request" && event.proposed && event.summary) {
      const panel = byId("proposed", HTMLElement);
      const isListed = [...panel.querySelectorAll("li")].some((item) => item.textContent === event.summary);
      panel.hidden = false;
      if (!isListed) panel.lastElementChild?.append(element("li", "", event.summary));
    } else if (event.type === "request_answered") {
      const outcome = event.status ? `answered ${event.status}` : (event.outcome ?? "outcome unknown");
      this.#statuses.get(event.request_id)?.replaceChildren(outcome);
    }
  }
}
