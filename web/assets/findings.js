/** The agent's report, and its owner's mark on it. */

import { call } from "./api.js";
import { attempt, button, element } from "./dom.js";

/** @typedef {import("./events.js").Evidence} Evidence */

const KINDS = { change: "a change", outside: "outside, with nothing changed", unknown: "of unknown kind" };

/**
 * @param {Evidence} evidence
 * @param {(evidence: Evidence) => void} reveal
 */
function quoted(evidence, reveal) {
  const quote = button("quote", evidence.quote, () => reveal(evidence));
  quote.title = `Checked against the stored output. Show line ${evidence.line}.`;
  const source = evidence.command ? [element("p", "source", "Printed by ", element("code", "", evidence.command))] : [];
  return element("div", "", evidence.claim, quote, ...source);
}

/** @param {import("./events.js").Report} report */
function course({ onset, first_failing, mechanism }) {
  const steps = Object.entries({ Onset: onset, "First to fail": first_failing, Mechanism: mechanism });
  const items = steps.flatMap(([label, text]) => (text ? [element("li", "", element("b", "", label), text)] : []));
  return items.length ? [element("h2", "", "How it went"), element("ol", "course", ...items)] : [];
}

export class Findings {
  #verdict = element("p", "marked");
  #cause = Object.assign(element("input", ""), {
    type: "text",
    placeholder: "The true cause, if you know it",
    maxLength: 2000,
  });
  #form = element("form", "mark");

  /**
   * @param {import("./events.js").Report & {seq?: number}} report
   * @param {string} sessionId
   * @param {(evidence: Evidence) => void} reveal
   */
  constructor(report, sessionId, reveal) {
    const { cause, kind, evidence, ruled_out, ruled_out_evidence, not_checked, fix } = report;
    const withQuote = (/** @type {string} */ entry) => {
      const found = ruled_out_evidence.find(({ claim }) => claim === entry);
      return found ? quoted(found, reveal) : entry;
    };
    /** @type {[string, (Node | string)[]][]} */
    const lists = [
      ["Evidence", evidence.map((piece) => quoted(piece, reveal))],
      ["Ruled out", ruled_out.map(withQuote)],
      ["Not checked", not_checked],
      ["Proposed fix", fix ? [fix] : []],
    ];
    const sections = lists
      .filter(([, items]) => items.length)
      .flatMap(([heading, items]) => [
        element("h2", "", heading),
        element("ul", "", ...items.map((item) => element("li", "", item))),
      ]);
    this.#verdict.role = "status";
    this.element = element(
      "section",
      "findings",
      element("h2", "", cause && kind ? `Cause: ${KINDS[kind]}` : "Cause"),
      element("p", "cause", cause ?? "Nothing was established."),
      ...course(report),
      ...sections,
      element("footer", "", this.#verdict, this.#question(`sessions/${sessionId}/reports/${report.seq}/mark`)),
    );
  }

  /** @param {string} path */
  #question(path) {
    const send = (/** @type {boolean} */ right) =>
      attempt(() => call("PUT", path, { right, cause: right ? undefined : this.#cause.value }));
    this.#cause.ariaLabel = "The true cause";
    this.#form.append(this.#cause, element("button", "", "Mark as wrong"));
    this.#form.hidden = true;
    this.#form.addEventListener("submit", (event) => {
      event.preventDefault();
      send(false);
    });
    const askForCause = () => {
      this.#form.hidden = false;
      if (document.querySelector(".has-thread"))
        this.#cause.placeholder = "The true cause. A later alert's chat may see it";
      this.#cause.focus();
    };
    const choices = [button("right", "Right", () => send(true)), button("wrong", "Wrong", askForCause)];
    return element("div", "question", "Was this right?", ...choices, this.#form);
  }

  /** @param {{right: boolean, cause?: string, actor?: string}} mark */
  showMark({ right, cause, actor }) {
    this.#verdict.textContent = `${actor} marked this as ${right ? "right" : "wrong"}.${cause ? ` The true cause: ${cause}` : ""}`;
    this.#cause.value = cause ?? "";
    this.#form.hidden = true;
  }
}
