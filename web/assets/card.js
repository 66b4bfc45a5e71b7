/** One tool call: what was asked, its output, what it changed, and its undo. */

import { terminal } from "./ansi.js";
import { copyButton } from "./clipboard.js";
import { diffLines } from "./diff.js";
import { attempt, autoScroll, button, element, link } from "./dom.js";
import { duration } from "./format.js";
import { LiveText } from "./live-text.js";

const SUBJECTS = ["command", "code", "pattern", "path", "task", "name", "note", "text", "action", "id"];
/** @type {Map<string, "output" | "shell" | "hidden" | "nested" | "skill">} From each tool's `ToolSpec`. */
const DISPLAYS = new Map(Object.entries(JSON.parse(document.getElementById("session")?.dataset.tools ?? "{}")));
const LINES_PER_BLOCK = 200;

/**
 * The session's script decides when these buttons work, and handles their clicks.
 * @param {string} callId
 * @param {string} label
 */
export function undoButton(callId, label) {
  const made = Object.assign(element("button", "quiet undo", label), { type: "button", disabled: true });
  Object.assign(made.dataset, { undo: callId, label });
  return made;
}

/** @param {string} jobId */
export function stopJobButton(jobId) {
  const made = Object.assign(element("button", "quiet undo", "Stop job"), { type: "button" });
  made.dataset.job = jobId;
  return made;
}

export class Card {
  /** @type {HTMLElement | undefined} */
  requests;
  /** @type {(whole: boolean) => Promise<void> | void} */
  #showOutput = () => {};
  #seen = "";

  /**
   * @param {Omit<import("./events.js").ToolStarted, "type">} call
   * @param {string} outputUrl Where all of its output will be.
   * @param {boolean} isJob It stands for a background job, and not for a call.
   */
  constructor({ call_id, tool, input, actor }, outputUrl, isJob) {
    this.display = DISPLAYS.get(tool);
    this.isJob = isJob;
    this.outputUrl = outputUrl;
    this.callId = call_id;
    this.subject = String(SUBJECTS.map((key) => input?.[key]).find((value) => value !== undefined) ?? "");
    this.status = element("span", "status", "running");
    this.output = element("pre", "output");
    this.output.tabIndex = 0;
    this.live = new LiveText(this.output, autoScroll(this.output));
    this.output.role = "group";
    this.output.ariaLabel = "Output";
    this.footer = element("footer", "");
    const label = this.display === "shell" ? "$" : tool;
    const title = [element("span", "tool", label), element("code", "subject", this.subject)];
    this.element = element(
      "article",
      "card",
      element(
        "header",
        "",
        ...title,

        element("span", "facts", `as ${actor} · `, this.status),
      ),
      this.output,
    );
  }

  /** Where a subagent's work goes. */
  nested() {
    const existing = this.element.querySelector(":scope > .nested");
    return existing instanceof HTMLElement
      ? existing
      : this.element.insertBefore(element("div", "nested"), this.output);
  }

  /** @param {import("./events.js").OutsideRequest} request */
  addRequest({ method, url, summary, write, sent, sensitive, proposed }) {
    this.requests ??= this.element.appendChild(element("details", "requests", element("summary", "")));
    const asSent = write ? ["write", "changed"] : [sensitive ? "secrets" : "read", ""];
    const [kind, tone] = sent ? asSent : [proposed ? "proposed" : "not sent", "deleted"];
    this.requests.append(element("div", "file", element("span", `kind ${tone}`, kind), summary ?? `${method} ${url}`));
    this.requests.firstElementChild?.replaceChildren(`Requests on record: ${this.requests.childElementCount - 1}`);
  }

  async #allLines() {
    const response = await fetch(this.outputUrl);
    if (!response.ok) throw new Error("The full output cannot be fetched. Try again.");
    return (await response.text()).split(/^/m);
  }

  /** @param {import("./events.js").Evidence} evidence Shows all of the output, with its line marked. */
  async reveal({ line, last_line, quote }) {
    this.element.hidden = false;
    await this.#showOutput(true);
    const lines = await this.#allLines();
    const end = last_line || line - 1 + quote.trim().split("\n").length;
    const mark = element("mark", "", lines.slice(line - 1, end).join(""));
    this.output.replaceChildren(...blocks(lines.slice(0, line - 1)), mark, ...blocks(lines.slice(end)));
    this.output.focus({ preventScroll: true });
    mark.scrollIntoView({ block: "center" });
  }

  /**
   * The model gets no colours, and only the ends of a long output.
   * @param {string | undefined} display
   * @param {boolean | undefined} isCut
   */
  #offerBothOutputs(display, isCut) {
    const choices = [true, false].map((whole) =>
      button("quiet", whole ? "Full output" : "What the model saw", () => attempt(async () => this.#showOutput(whole))),
    );
    this.#showOutput = async (whole) => {
      const lines = whole && isCut ? await this.#allLines() : this.#seen.split(/^/m);
      this.output.replaceChildren(...(whole && display ? [terminal(display)] : blocks(lines)));
      for (const [index, choice] of choices.entries()) choice.ariaPressed = String(whole === (index === 0));
    };
    this.footer.append(element("span", "tabs", ...choices));
    this.#showOutput(!isCut);
  }

  /** @param {Omit<import("./events.js").ToolFinished, "type" | "call_id">} result */
  finish({ output, is_error, exit_code, duration_ms, undoable, changes, display, has_full_output }) {
    this.live.close();
    this.#seen = output;
    if (display || has_full_output) this.#offerBothOutputs(display, has_full_output);
    else this.output.replaceChildren(...blocks(output.split(/^/m)));
    this.element.hidden = !is_error && this.display === "hidden";
    // A subagent's answer already stands above.
    this.output.hidden = !is_error && this.display === "nested";
    const shown = () => (has_full_output ? (this.output.textContent ?? "") : output);
    if (exit_code !== undefined) this.footer.append(copyButton("command", () => this.subject));
    if (!this.output.hidden) this.footer.append(copyButton("output", shown));
    if (has_full_output)
      this.footer.append(Object.assign(link(this.outputUrl, "Raw"), { className: "full", target: "_blank" }));
    if (this.display === "skill" && !is_error)
      this.footer.append(
        Object.assign(link(this.outputUrl, "Download SKILL.md"), { className: "full", download: "SKILL.md" }),
      );
    this.element.classList.add(is_error ? "failed" : "done");
    const failure = duration_ms === undefined && !this.isJob ? "outcome unknown" : "failed";
    const verdict = exit_code === undefined ? (is_error ? failure : "done") : `exit ${exit_code}`;
    this.status.textContent = duration_ms === undefined ? verdict : `${verdict} · ${duration(duration_ms)}`;
    if (changes?.files.length) this.element.append(changeList(changes));
    if (undoable === false) this.footer.append(element("span", "undo", "Cannot be undone"));
    // A call that a restart cut short has no duration, and may well have a checkpoint.
    else if (undoable || (duration_ms === undefined && !this.isJob))
      this.footer.append(undoButton(this.callId, "Undo to before this"));
    if (this.footer.hasChildNodes()) this.element.append(this.footer);
  }
}

/**
 * In blocks that the browser lays out only when they come into view.
 * @param {string[]} lines
 */
function blocks(lines) {
  const count = Math.ceil(lines.length / LINES_PER_BLOCK);
  const text = (/** @type {number} */ index) =>
    lines.slice(index * LINES_PER_BLOCK, (index + 1) * LINES_PER_BLOCK).join("");
  return Array.from({ length: count }, (_, index) => element("div", count > 1 ? "block" : "", text(index)));
}

/** @param {import("./events.js").Changes} changes */
function changeList({ files, truncated }) {
  const counts = ["added", "changed", "deleted"].flatMap((kind) => {
    const count = files.filter((file) => file.kind === kind).length;
    return count ? [element("span", kind, `${count} ${kind}`), " "] : [];
  });
  const list = element("details", "changes", element("summary", "", ...counts, truncated ? "and more" : ""));
  const fill = () => {
    for (const { path, kind, diff } of files) {
      list.append(element("div", "file", element("span", `kind ${kind}`, kind), path));
      if (diff) list.append(element("pre", "", ...diffLines(diff)));
    }
  };
  list.addEventListener("toggle", fill, { once: true });
  return list;
}
