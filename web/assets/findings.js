/** The agent's plan and its report. */

import { byId, element } from "./dom.js";

/** @param {{text: string, status: string}[]} items */
export function showTodo(items) {
  const panel = byId("todo", HTMLDetailsElement);
  const done = items.filter(({ status }) => status === "done").length;
  panel.hidden = items.length === 0;
  panel.open = done < items.length;
  panel.firstElementChild?.replaceChildren(`Plan: ${done} of ${items.length} done`);
  panel.lastElementChild?.replaceChildren(...items.map(({ text, status }) => element("li", status, text)));
}

/**
 * @param {import("./events.js").Report} report
 * @param {(evidence: import("./events.js").Evidence) => void} reveal
 */
export function findings({ cause, evidence, ruled_out, not_checked, fix }, reveal) {
  const quotes = evidence.map((piece) => {
    const quote = element("button", "quote", piece.quote);
    quote.title = `Checked against the stored output. Show line ${piece.line}.`;
    quote.addEventListener("click", () => reveal(piece));
    return element("div", "", piece.claim, quote);
  });
  /** @type {[string, (Node | string)[]][]} */
  const lists = [
    ["Evidence", quotes],
    ["Ruled out", ruled_out],
    ["Not checked", not_checked],
    ["Proposed fix", fix ? [fix] : []],
  ];
  const sections = lists
    .filter(([, items]) => items.length)
    .flatMap(([heading, items]) => [
      element("h3", "", heading),
      element("ul", "", ...items.map((item) => element("li", "", item))),
    ]);
  return element(
    "section",
    "findings",
    element("h3", "", "Cause"),
    element("p", "cause", cause ?? "Nothing was established."),
    ...sections,
  );
}
