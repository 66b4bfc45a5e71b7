/** The agent's report, in the conversation and at the top of the page, and its owner's mark on it. */

import { callAddress, fileAddress } from "./addresses.js";
import { apiUrl, call } from "./api.js";
import { attempt, button, byId, element, link } from "./dom.js";
import { timeOfDay } from "./format.js";
import { prose, withCode } from "./prose.js";

/** @typedef {import("./events.js").Report & {seq?: number, at: string}} Report */

const NO_CAUSE = "Nothing was established.";
const MOST_CHARTS = 6;
const KINDS = { change: "a change", outside: "outside, with nothing changed", unknown: "of unknown kind" };

/** @param {import("./events.js").Evidence} evidence */
function quoted({ claim, quote, call_id, line, last_line, command }) {
  const address = callAddress(call_id, [line, last_line || line - 1 + quote.trim().split("\n").length]);
  const shown = Object.assign(link(address, quote), {
    className: "quote",
    title: `Checked against the stored output. Show line ${line}.`,
  });
  const source = command ? [element("p", "source", "Printed by ", element("code", "", command))] : [];
  return element("div", "", prose(claim), shown, ...source);
}

/**
 * What to do comes right after the cause, and then why it can be believed.
 * @param {Report} report
 * @param {HTMLElement[]} charts
 */
function sections(report, charts = []) {
  const { onset, first_failing, mechanism, evidence, ruled_out, ruled_out_evidence, not_checked, fix } = report;
  const steps = Object.entries({ Onset: onset, "First to fail": first_failing, Mechanism: mechanism });
  const course = steps.flatMap(([label, text]) =>
    text ? [element("li", "", element("b", "", label), ...withCode(text))] : [],
  );
  const withQuote = (/** @type {string} */ entry) => {
    const found = ruled_out_evidence.find(({ claim }) => claim === entry);
    return found ? quoted(found) : prose(entry);
  };
  const list = (/** @type {Node[]} */ items) =>
    items.length && element("ul", "", ...items.map((item) => element("li", "", item)));
  const all = Object.entries({
    "Proposed fix": fix && prose(fix),
    "How it went": course.length && element("ol", "course", ...course),
    Charts: charts.length && element("div", "charts", ...charts),
    "Evidence, checked against the output": list(evidence.map(quoted)),
    "Ruled out": list(ruled_out.map(withQuote)),
    "Not checked": list(not_checked.map(prose)),
  });
  return all.flatMap(([heading, content]) => (content ? [element("h2", "", heading), content] : []));
}

/**
 * Keeps the latest report in reach at the top of the page. Its charts are the pictures in /workspace/out.
 * @param {Report} report
 * @param {string} sessionId
 */
export function pinFindings(report, sessionId) {
  const pinned = byId("finding", HTMLDetailsElement);
  const draw = async () => {
    pinned.lastElementChild?.replaceChildren(...sections(report));
    /** @type {{out: import("./files.js").StoredFile[]}} */
    const { out } = await call("GET", `sessions/${sessionId}/files`);
    const charts = out
      .filter(({ image }) => image)
      .slice(0, MOST_CHARTS)
      .map(({ id, name }) => {
        const picture = Object.assign(element("img", ""), {
          alt: name,
          src: apiUrl(`sessions/${sessionId}/out/${id}`).href,
        });
        return link(fileAddress(`/workspace/out/${name}`), picture);
      });
    if (charts.length) pinned.lastElementChild?.replaceChildren(...sections(report, charts));
  };
  const cause = element("span", "cause", ...withCode(report.cause ?? NO_CAUSE));
  pinned.firstElementChild?.replaceChildren(
    element("b", "", "Findings"),
    cause,
    element("time", "", timeOfDay(report.at)),
  );
  pinned.hidden = false;
  pinned.dataset.seq = String(report.seq);
  pinned.ontoggle = () => pinned.open && attempt(draw);
  pinned.onkeydown = ({ key }) => {
    if (key === "Escape") pinned.open = false;
  };
  // It lies over the conversation, and must not cover what has the focus.
  pinned.addEventListener("focusout", closeIfLeft);
  if (pinned.open) attempt(draw);
}

/** @param {FocusEvent} event */
function closeIfLeft({ relatedTarget }) {
  const pinned = byId("finding", HTMLDetailsElement);
  if (relatedTarget instanceof Element && !relatedTarget.closest("#finding, dialog")) pinned.open = false;
}

/** @param {{report_seq: number, right: boolean, cause?: string}} mark */
export function markPinned({ report_seq, right, cause }) {
  const pinned = byId("finding", HTMLDetailsElement);
  if (pinned.dataset.seq !== String(report_seq)) return;
  const badge = element("span", `badge ${right ? "works" : "failed"}`, `marked ${right ? "right" : "wrong"}`);
  pinned.querySelector("summary .verdict")?.remove();
  pinned
    .querySelector("summary .cause")
    ?.prepend(element("span", "verdict", badge, cause ? ` The true cause: ${cause} · The agent's was: ` : " "));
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
   * @param {Report} report
   * @param {string} sessionId
   */
  constructor(report, sessionId) {
    const { cause, kind } = report;
    this.#verdict.role = "status";
    this.element = element(
      "section",
      "findings report",
      element("h2", "", cause && kind ? `Cause: ${KINDS[kind]}` : "Cause"),
      element("div", "cause", prose(cause ?? NO_CAUSE)),
      ...sections(report),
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
