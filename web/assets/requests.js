/** Requests to the outside: those that wait for the user, and the changes that have been made. */

import { button, byId, element } from "./dom.js";

/** A button that has just appeared or moved under the pointer must not take a click meant for another. */
const ARMING_MS = 600;

/** @param {import("./events.js").ApprovalRequested} request */
function describe(request) {
  if (request.kind === "command") {
    return {
      question: "Do this on the machine itself?",
      facts: [
        ["Command", request.command],
        ["Asked because", request.reason],
      ],
    };
  }
  if (request.kind === "connection") {
    return {
      question: `Connect to ${request.destination}?`,
      yes: "Allow for this session",
      facts: [
        ["Asked because", `Glovebox cannot read this connection: ${request.reason}.`],
        ["If you allow it", "This session's commands can send anything there, changes included, without asking again."],
        ["Command", request.command],
      ],
    };
  }
  const { method, url, headers, body, body_size, body_is_cut, identity, command } = request;
  const cut = body_is_cut ? ", of which only the start is shown" : "";
  const facts = [
    ["Request", `${method} ${url}`],
    [`Body, ${body_size} bytes${cut}`, body],
    ["As", identity],
    ["Command", command],
    ["Headers", headers.join("\n")],
  ];
  return { question: request.sensitive ? "Read these secrets into the session?" : "Send this request?", facts };
}

export class Requests {
  /** @type {Map<string, HTMLElement>} */
  #waiting = new Map();
  /** @type {Map<string, HTMLElement>} */
  #statuses = new Map();
  #armingTimer = 0;

  /** @param {(approvalId: string, allow: boolean) => void} decide */
  constructor(decide) {
    this.decide = decide;
  }

  get waiting() {
    return this.#waiting.size > 0;
  }

  /** @param {import("./events.js").SessionEvent} event */
  add(event) {
    if (event.type === "approval_requested") {
      this.#waiting.set(event.approval_id, byId("approvals", HTMLElement).appendChild(this.#approval(event)));
      this.#rearm();
    } else if (event.type === "approval_resolved") {
      this.#waiting.get(event.approval_id)?.remove();
      this.#waiting.delete(event.approval_id);
      this.#rearm();
    } else if (event.type === "request" && event.write && event.sent) {
      const [panel, status] = [
        byId("outside", HTMLElement),
        element("span", "", event.opaque ? "content not known" : "sent"),
      ];
      this.#statuses.set(event.request_id, status);
      panel.hidden = false;
      panel.firstElementChild?.replaceChildren(
        `Changes made outside, which undo cannot reverse: ${this.#statuses.size}`,
      );
      const what = element("code", "", `${event.method} ${event.url}`);
      panel.lastElementChild?.append(element("li", "", what, event.opaque ? ": " : ` as ${event.identity}: `, status));
    } else if (event.type === "request_answered") {
      this.#statuses
        .get(event.request_id)
        ?.replaceChildren(event.status ? `answered ${event.status}` : "outcome unknown");
    }
  }

  #rearm() {
    const arm = (/** @type {boolean} */ armed) => {
      for (const choice of byId("approvals", HTMLElement).querySelectorAll("button")) choice.disabled = !armed;
    };
    arm(false);
    clearTimeout(this.#armingTimer);
    this.#armingTimer = setTimeout(() => arm(true), ARMING_MS);
  }

  /** @param {import("./events.js").ApprovalRequested} request */
  #approval(request) {
    const { approval_id, expires_at } = request;
    const { question, facts, yes = "Allow once" } = describe(request);
    const rows = facts
      .filter(([, value]) => value)
      .flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]);
    const deny = button("deny owners", "Deny", () => this.decide(approval_id, false));
    const allow = button("primary allow owners", yes, () => this.decide(approval_id, true));
    const notify = button("quiet owners", "Notify me", () =>
      Notification.requestPermission().then(() => notify.remove()),
    );
    notify.hidden = globalThis.Notification?.permission !== "default";
    const expiry = element(
      "span",
      "",
      `Undo cannot reverse it. With no answer it is denied at ${new Date(expires_at).toLocaleTimeString()}.`,
    );
    return element(
      "section",
      "approval",
      element(
        "h2",
        "",
        element("span", "owners", question),
        element("span", "watchers", "Waiting for the owner to approve"),
        notify,
      ),
      element("dl", "", ...rows),
      element("div", "actions", expiry, deny, allow),
    );
  }
}
