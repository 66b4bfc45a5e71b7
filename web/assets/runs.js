/** Folds each run of calls in a turn to one line, so that the answer is what is seen. What matters stays in view. */

import { element } from "./dom.js";
import { count, duration, timeOfDay } from "./format.js";

const SHORTEST_RUN = 3;
/** Of a run's failures, and of its calls while the turn goes on. */
const LATEST_SHOWN = 3;
/** A longer remark between two calls may be the answer itself. */
const LONGEST_REMARK = 400;

/** @param {HTMLElement} turn */
export function foldRuns(turn) {
  const items = /** @type {HTMLElement[]} */ ([...turn.querySelectorAll(":scope > :not(.run, [hidden])")]);
  const lastCall = items.findLastIndex((item) => item.matches(".card"));
  const lastAnswer = items.findLast((item) => item.matches(".answer"));
  const isGoingOn = !turn.classList.contains("finished");
  const unused = new Set(turn.querySelectorAll(":scope > .run"));
  /** @type {HTMLElement[]} */
  let run = [];
  // The start of the first may not be loaded yet.
  let isWhole = false;
  const end = (/** @type {boolean} */ isLast) => {
    unused.delete(/** @type {Element} */ (fold(run, isWhole, isLast && isGoingOn)));
    [run, isWhole] = [[], true];
  };
  for (const [index, item] of items.entries()) {
    const isRemark =
      item.matches(".answer") &&
      index < lastCall &&
      (item !== lastAnswer || isGoingOn) &&
      (item.textContent?.length ?? 0) <= LONGEST_REMARK;
    item.classList.toggle("remark", isRemark);
    if (isRemark || item.matches(".card, .thinking, .routine")) run.push(item);
    else if (item.matches(".user, .opening, .findings, .alert-card") || (item.matches(".answer") && index > lastCall))
      end(index > lastCall);
  }
  end(true);
  for (const line of unused) line.remove();
}

/**
 * Returns the run's line, if it is long enough to have one.
 * @param {HTMLElement[]} run
 * @param {boolean} isWhole
 * @param {boolean} isGoingOn
 */
function fold(run, isWhole, isGoingOn) {
  const calls = run.filter((item) => item.matches(".card"));
  const having = (/** @type {string} */ name) => calls.filter((call) => call.classList.contains(name));
  const isOpen = calls.length < SHORTEST_RUN || having("unfolded").length > 0;
  const shown = new Set([
    ...calls.filter((call) => call.matches(".failed, .failures")).slice(-LATEST_SHOWN),
    ...(isGoingOn ? calls.slice(-LATEST_SHOWN) : []),
  ]);
  // The remark before a call says why it was made. While the turn goes on, the remarks are the news.
  let standsOut = false;
  for (const item of run.toReversed()) {
    const isRemark = item.matches(".remark");
    if (!isRemark)
      standsOut =
        shown.has(item) || item.matches(".outside, .refused, .chosen, :focus-within, .card:not(.done, .failed)");
    item.classList.toggle("folded", !isOpen && !standsOut && !(isRemark && (isGoingOn || item.matches(".chosen"))));
    item.classList.toggle("in-run", calls.length >= SHORTEST_RUN);
  }
  if (calls.length < SHORTEST_RUN) return undefined;

  const before = run[0].previousElementSibling;
  const line =
    before instanceof HTMLElement && before.matches(".run")
      ? before
      : Object.assign(element("button", "run"), { type: "button" });
  if (line !== before) run[0].before(line);
  line.ariaExpanded = String(isOpen);
  line.onclick = () => {
    for (const call of calls) {
      call.classList.toggle("unfolded", !isOpen);
      call.classList.remove("chosen");
    }
    if (line.parentElement) foldRuns(line.parentElement);
  };
  const badges = Object.entries({
    failed: "failed",
    outside: "changed outside",
    edited: "edited /workspace",
    undone: "undone",
  }).flatMap(([name, words]) =>
    having(name).length ? [element("span", `badge ${name}`, `${having(name).length} ${words}`)] : [],
  );
  const [began, ended] = [calls[0].dataset.began ?? "", calls[calls.length - 1].dataset.ended ?? ""];
  const took = element("span", "took", duration(Math.max(0, Date.parse(ended) - Date.parse(began))));
  line.replaceChildren(
    element("b", "", `${isWhole ? "" : "The last "}${count(calls.length, "call")}`),
    ...badges,
    element("span", "facts", took, element("time", "", timeOfDay(began))),
  );
  return line;
}
