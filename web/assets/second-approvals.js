/** Approvals in other people's sessions that this user can give as the second person. They show on every page. */

import { call } from "./api.js";
import { approvalCard, showFirst } from "./approval-card.js";
import { attempt, byId, element } from "./dom.js";

/** @typedef {{session_id: string, owner: string, event: import("./events.js").ApprovalRequested}} SecondApproval */

/** @type {Map<string, HTMLElement>} */
const cards = new Map();

/**
 * A card that stays is not drawn again, since it may hold half a reason.
 * @param {SecondApproval[]} approvals
 * @param {() => void} onAnswer
 * @returns {SecondApproval[]} Those that are new.
 */
export function showSecondApprovals(approvals, onAnswer) {
  const list = byId("second-approvals", HTMLElement);
  const gone = [...cards.keys()].filter((id) => !approvals.some(({ event }) => event.approval_id === id));
  for (const id of gone) cards.delete(id);
  const added = approvals.filter(({ event }) => !cards.has(event.approval_id));
  for (const { session_id, owner, event } of added) {
    const problem = Object.assign(element("p", "hint warning"), { hidden: true });
    const send = (/** @type {import("./approval-card.js").Answer} */ answer) =>
      call("POST", `sessions/${session_id}/approvals/${event.approval_id}`, answer).then(onAnswer);
    const card = approvalCard(event, (answer) => attempt(() => send(answer), problem), owner);
    card.append(problem);
    cards.set(event.approval_id, card);
  }
  showFirst(list, [...cards.values()]);
  return added;
}
