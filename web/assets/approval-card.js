/** One action that waits for a person: what it will do, and the ways to answer. */

import { diffLines } from "./diff.js";
import { button, element } from "./dom.js";
import { timeOfDay } from "./format.js";

/**
 * @typedef {import("./events.js").ApprovalRequested} Request
 * @typedef {(string | HTMLElement | undefined)[]} Fact A name and a value.
 * @typedef {{allow: boolean, reason?: string, for_turn?: boolean}} Answer
 */

/** A button that has just appeared or moved under the pointer must not take a click meant for another. */
const ARMING_MS = 600;
const LONGEST_REASON = 2000;
/** @type {WeakMap<HTMLElement, number>} */
const armingTimers = new WeakMap();

/** @param {HTMLElement} list Its cards have just changed. */
function rearm(list) {
  const arm = (/** @type {boolean} */ armed) => {
    for (const choice of list.querySelectorAll("button")) choice.disabled = !armed;
  };
  arm(false);
  clearTimeout(armingTimers.get(list));
  armingTimers.set(
    list,
    setTimeout(() => arm(true), ARMING_MS),
  );
}

/**
 * @param {Request} request
 * @returns {{question: string, yes?: string, facts: Fact[]}}
 */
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
  const { summary = "", detail, method, url, headers, body, body_size, body_is_cut, command } = request;
  const cut = body_is_cut ? ", of which only the start is shown" : "";
  const own = { SQL: ["Statement", "Database"], MCP: ["Arguments", "Tool"] }[method];
  // Its commits are listed, and its bytes say nothing to a person.
  const isPush = detail && url.endsWith("/git-receive-pack");
  const asSent = own
    ? [
        [own[0], body],
        ["With", detail],
        [own[1], url],
      ]
    : [
        ["Change", detail],
        ["Request", `${method} ${url}`],
        [`Body, ${body_size} bytes${cut}`, isPush ? folded(body) : body],
        ["Headers", headers.join("\n")],
      ];
  const secrets = request.sensitive ? "This reads secrets into the session, where the model sees them." : "";
  return { question: summary, facts: [...asSent, ["Asked because", secrets], ["Command", command]] };
}

/** @param {string} body */
function folded(body) {
  return element("details", "", element("summary", "", "Show the raw bytes"), body);
}

/** @param {Fact[]} facts */
function list(facts) {
  const rows = facts.flatMap(([name = "", value]) => {
    if (!value) return [];
    const lines = name === "Change" && typeof value === "string" && value.startsWith("@@") ? diffLines(value) : [value];
    return [element("dt", "", name), element("dd", "", ...lines)];
  });
  return element("dl", "", ...rows);
}

/**
 * @param {Request} request
 * @param {string} [owner]
 */
function whoMustAnswer({ approvers, second }, owner) {
  if (owner !== undefined) return `${owner} has said yes, and needs yours as the second person from ${approvers}.`;
  if (second) return `The owner has said yes. This now waits for a second person from ${approvers}.`;
  return approvers ? `After the owner's yes, a second person from ${approvers} must approve it too.` : "";
}

/**
 * @param {Request} request
 * @param {(answer: Answer) => void} decide
 * @param {string} [owner] The name of the session's owner, if the card is for the second person.
 */
export function approvalCard(request, decide, owner) {
  const { question, facts, yes = "Allow once" } = describe(request);
  const notify = button("quiet owners", "Notify me", () =>
    Notification.requestPermission().then(() => notify.remove()),
  );
  notify.hidden = globalThis.Notification?.permission !== "default";

  const reason = Object.assign(element("input", "owners"), { type: "text", maxLength: LONGEST_REASON });
  reason.placeholder = reason.ariaLabel = "If you deny it, tell the agent why";
  const choices = element("form", "actions", reason, element("button", "deny owners", "Deny"));
  choices.addEventListener("submit", (event) => {
    event.preventDefault();
    decide({ allow: false, reason: reason.value });
  });
  if (request.scope) {
    choices.append(
      button("allow-for-turn owners", "Allow for this turn", () => decide({ allow: true, for_turn: true })),
    );
  }
  if (!request.second || owner !== undefined) {
    choices.append(button("allow owners", yes, () => decide({ allow: true })));
  }
  const terms = `Undo cannot reverse it. With no answer it is denied at ${timeOfDay(request.expires_at)}.`;
  const scope = request.scope
    ? [Object.assign(element("p", "scope", `A yes for this turn covers ${request.scope}.`), { tabIndex: 0 })]
    : [];
  const details = element(
    "div",
    "details",
    element("p", "who", whoMustAnswer(request, owner)),
    list(facts),
    element("p", "terms", terms),
  );
  Object.assign(details, { tabIndex: 0, role: "group", ariaLabel: "What is asked" });
  const more = element("p", "more", "↓ Scroll to read all of it");
  const look = () =>
    more.classList.toggle("needed", details.scrollHeight - details.scrollTop - details.clientHeight > 4);
  details.addEventListener("scroll", look);
  new ResizeObserver(look).observe(details);
  const label = element("p", "label", element("span", "", "Approval needed"), element("span", "place"), notify);
  const waiting = element("p", "watchers", request.second ? "" : "Waiting for the owner to approve.");
  return element("section", "approval", label, element("h2", "", question), details, more, ...scope, waiting, choices);
}

/**
 * Shows the first alone, so that its buttons are always in view. The others wait their turn.
 * @param {HTMLElement} list
 * @param {HTMLElement[]} cards
 */
export function showFirst(list, cards) {
  cards[0]?.querySelector(".place")?.replaceChildren(cards.length > 1 ? `1 of ${cards.length}` : "");
  if (list.firstElementChild === (cards[0] ?? null)) return;
  const focused = document.activeElement;
  list.replaceChildren(...cards.slice(0, 1));
  rearm(list);
  // It was in the last card, or in the message box, which a small screen hides.
  if (focused && !focused.checkVisibility())
    /** @type {HTMLElement | null} */ (list.querySelector(".details") ?? document.getElementById("scroller"))?.focus();
}
