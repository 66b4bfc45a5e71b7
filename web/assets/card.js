/** One tool call. Once it has finished, it is one line that opens to its output, its changes and its undo. */

import { callAddress } from "./addresses.js";
import { changeList } from "./change-list.js";
import { copyButton } from "./clipboard.js";
import { element, link } from "./dom.js";
import { count, duration, moment, timeOfDay } from "./format.js";
import { Output } from "./output.js";
import { framed } from "./prose.js";

/** @typedef {Omit<import("./events.js").ToolFinished, "type" | "call_id">} Result */
/** @typedef {"output" | "shell" | "python" | "hidden" | "report" | "nested" | "skill"} Display */

/** @type {Map<string, {display: Display, subjectArguments: string[]}>} From each tool's `ToolSpec`. */
const TOOLS = new Map(Object.entries(JSON.parse(document.getElementById("session")?.dataset.tools ?? "{}")));
const SOURCE_FILE = /^\/workspace\/(?!out\/)(?!(.*\/)?(\.git|__pycache__)\/)/;
const LONGEST_LINE = 300;

/**
 * `undo.js` decides when these buttons work, and handles their clicks.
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

/** @param {Result} result */
function resultInWords({ output, is_error, exit_code, changes, has_full_output }) {
  if (is_error) return exit_code ? `exit ${exit_code}` : "failed";
  if (changes?.files.length) return `${count(changes.files.length, "file")}${changes.truncated ? "+" : ""} changed`;
  if (has_full_output) return "long output";
  return output.trim() ? count(output.trimEnd().split("\n").length, "line") : "done";
}

/** @param {string} output Of a failure, whose exit code is shown beside this. */
function lastWords(output) {
  const line = output.split("\n").findLast((own) => own.trim() && !own.startsWith("[Exit code "));
  return line?.slice(0, LONGEST_LINE) ?? "";
}

export class Card {
  /** @type {HTMLElement | undefined} */
  #requests;
  /** @type {Result | undefined} It is drawn when the card is first opened. */
  #undrawn;
  #status = element("span", "status", "running");
  #footer = element("footer", "");
  /** @type {Card | undefined} The call of the subagent that has made this one. */
  parent;
  /** @type {Card | undefined} The job that it has started, whose requests are logged as this call's. */
  job;
  hasChangedFiles = false;
  /** @type {string[]} */
  changedPaths = [];
  #innerFailures = 0;

  /**
   * @param {Omit<import("./events.js").ToolStarted, "type"> & {at: string, seq?: number}} call
   * @param {string} outputUrl Where all of its output will be.
   * @param {"model" | "user" | "job"} kind Who has made the call, unless it stands for a background job.
   */
  constructor({ call_id, tool, input, actor, at, seq }, outputUrl, kind) {
    const spec = kind === "job" ? undefined : TOOLS.get(tool);
    this.display = spec?.display;
    this.kind = kind;
    this.callId = call_id;
    this.tool = tool;
    this.actor = actor;
    this.seq = seq ?? 0;
    const subjects = spec?.subjectArguments.map((name) => input?.[name]) ?? Object.values(input ?? {});
    /** @type {string} */
    this.subject = subjects.find((value) => typeof value === "string") ?? "";
    this.output = new Output(outputUrl);
    this.firstLine = this.subject.trim().split("\n", 1)[0].slice(0, LONGEST_LINE);
    const isCut = this.firstLine !== this.subject.trim();
    this.time = Object.assign(element("time", "", timeOfDay(at)), { dateTime: at, title: moment(at) });
    this.summary = element(
      "summary",
      "",
      element("span", "tool", this.display === "shell" ? "$" : tool),
      element("code", "subject", this.firstLine, isCut ? " …" : ""),
      element("span", "facts", this.#status, this.time),
    );
    const source = isCut ? [framed(element("pre", "source", this.subject), "code")] : [];
    this.element = element("details", "card", this.summary, ...source, this.output.element, this.#footer);
    this.element.open = true;
    Object.assign(this.element.dataset, { call: call_id, began: at, ended: at });
    this.element.addEventListener("toggle", () => this.element.open && this.#draw());
    // What the reader has opened or closed stays as they left it.
    this.summary.addEventListener("click", () => this.element.classList.add("chosen"));
    if (kind === "job") this.#footer.append(stopJobButton(call_id));
  }

  get hasChangedOutside() {
    return this.element.classList.contains("outside");
  }

  /** Where a subagent's work goes. */
  nested() {
    const existing = this.element.querySelector(":scope > .nested");
    return existing instanceof HTMLElement
      ? existing
      : this.element.insertBefore(element("div", "nested"), this.output.element);
  }

  /** @param {string} name Of the class that both the card and its badge get. */
  #badge(name, /** @type {string} */ text) {
    this.summary.querySelector(`.badge.${name}`)?.remove();
    this.element.classList.toggle(name, text !== "");
    if (text) this.#status.before(element("span", `badge ${name}`, text));
  }

  /**
   * @param {import("./events.js").OutsideRequest} request
   * @returns {void}
   */
  addRequest(request) {
    if (this.job) return void this.job.addRequest(request);
    const { method, url, summary, write, sent, sensitive, proposed } = request;
    this.#requests ??= this.element.insertBefore(element("details", "requests", element("summary", "")), this.#footer);
    const asSent = write ? ["write", "changed"] : [sensitive ? "secrets" : "read", ""];
    const [kind, tone] = sent ? asSent : [proposed ? "proposed" : "not sent", "deleted"];
    this.#requests.append(element("div", "file", element("span", `kind ${tone}`, kind), summary ?? `${method} ${url}`));
    this.#requests.firstElementChild?.replaceChildren(`Requests on record: ${this.#requests.childElementCount - 1}`);
    if (!sent || write) this.#standOut(sent ? "outside" : "refused", sent ? "changed outside" : kind);
  }

  /**
   * @param {"outside" | "refused"} name
   * @param {string} text
   */
  #standOut(name, text) {
    this.#badge(name, text);
    if (this.parent) this.parent.#standOut(name, text);
  }

  /** @param {boolean} isWaiting For an approval. */
  showWaiting(isWaiting) {
    if (!this.element.matches(".done, .failed"))
      this.#status.textContent = isWaiting ? "waiting for approval" : "running";
  }

  /** What it did, in one line. */
  inWords() {
    return `${this.display === "shell" ? "" : `${this.tool} `}${this.firstLine}`;
  }

  /** @param {boolean} isUndone */
  showUndone(isUndone) {
    const text = this.hasChangedOutside ? "files undone" : "undone";
    if (this.hasChangedFiles) this.#badge("undone", isUndone ? text : "");
  }

  /** @param {[number, number]} [lines] It opens, with these lines of its whole output marked. */
  async reveal(lines) {
    for (
      let card = /** @type {Element | null | undefined} */ (this.element);
      card instanceof HTMLDetailsElement;
      card = card.parentElement?.closest(".card")
    ) {
      Object.assign(card, { hidden: false, open: true });
      card.classList.add("chosen");
      card.classList.remove("folded");
    }
    this.#draw();
    this.summary.focus();
    this.element.scrollIntoView({ block: "start" });
    this.output.element.hidden = false;
    if (lines) await this.output.mark(lines);
  }

  /** @param {Result & {at: string}} result */
  finish(result) {
    const { output, is_error, duration_ms, changes, at } = result;
    const { classList, dataset } = this.element;
    this.output.live.close();
    this.#undrawn = result;
    this.changedPaths = changes?.files.map(({ path }) => path) ?? [];
    this.hasChangedFiles = changes ? changes.files.length > 0 : Boolean(result.undoable);
    this.element.hidden = !is_error && (this.display === "hidden" || this.display === "report");
    classList.add(is_error ? "failed" : "done");
    dataset.ended = at;
    const isUnknown = is_error && duration_ms === undefined && this.kind !== "job";
    this.#status.textContent = isUnknown ? "outcome unknown" : resultInWords(result);
    this.time.before(element("span", "took", duration(duration_ms ?? Date.parse(at) - Date.parse(this.time.dateTime))));
    const isDraft = is_error && this.display === "report";
    if (is_error)
      this.summary.append(element("span", "why", isDraft ? output.split("\n", 2).join(" ") : lastWords(output)));
    classList.toggle("draft", isDraft);
    classList.toggle(
      "edited",
      this.changedPaths.some((path) => SOURCE_FILE.test(path)),
    );
    if (is_error && this.parent) this.parent.#badge("failures", `${++this.parent.#innerFailures} failed`);
    this.#offerUndo(result);
    const isBeingRead = classList.contains("chosen") || this.element.contains(document.activeElement);
    if (this.kind !== "user" && !isBeingRead) this.element.open = false;
    if (this.element.open) this.#draw();
  }

  /** @param {Result} result */
  #offerUndo({ undoable, duration_ms }) {
    this.#footer.replaceChildren();
    if (undoable === false) this.#footer.append(element("span", "undo", "Cannot be undone"));
    // A call that a restart cut short has no duration, and may well have a checkpoint.
    else if (undoable || (duration_ms === undefined && this.kind !== "job"))
      this.#footer.append(
        undoButton(this.callId, this.hasChangedOutside ? "Undo files only…" : "Undo to before this…"),
      );
  }

  #draw() {
    const result = this.#undrawn;
    if (!result) return;
    this.#undrawn = undefined;
    // A subagent's answer already stands above.
    this.output.element.hidden = !result.is_error && this.display === "nested";
    const controls = this.output.show(result);
    if (result.exit_code !== undefined) controls.unshift(copyButton("command", () => this.subject));
    if (this.display === "skill" && !result.is_error)
      controls.push(
        Object.assign(link(this.output.url, "Download SKILL.md"), { className: "full", download: "SKILL.md" }),
      );
    const address = () => new URL(callAddress(this.callId), location.href).href;
    this.#footer.prepend(element("span", "actor", `as ${this.actor}`), ...controls, copyButton("link", address));
    if (result.changes?.files.length)
      this.#footer.before(Object.assign(changeList(result.changes), { open: result.exit_code === undefined }));
  }
}
