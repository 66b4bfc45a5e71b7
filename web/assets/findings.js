/** The agent's report. */

import { element } from "./dom.js";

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
      element("h2", "", heading),
      element("ul", "", ...items.map((item) => element("li", "", item))),
    ]);
  return element(
    "section",
    "findings",
    element("h2", "", "Cause"),
    element("p", "cause", cause ?? "Nothing was established."),
    ...sections,
  );
}
