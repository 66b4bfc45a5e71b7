/** One tool call: what was asked, its output, what it changed, and its undo. */

import { terminal } from "./ansi.js";
import { element, follower } from "./dom.js";
import { LiveText } from "./live-text.js";

const SUBJECTS = ["command", "code", "pattern", "path", "task", "name", "note", "text", "action", "id"];
/** Their work shows elsewhere on the page. */
const SHOWN_ELSEWHERE = ["todo", "report"];

/**
 * The session's script decides when these buttons work, and handles their clicks.
 * @param {string} callId
 * @param {string} label
 */
export function undoButton(callId, label) {
  const button = element("button", "quiet undo", label);
  button.type = "button";
  button.disabled = true;
  button.dataset.undo = callId;
  button.dataset.label = label;
  return button;
}

export class Card {
  /** @type {HTMLElement | undefined} */
  requests;

  /**
   * @param {Omit<import("./events.js").ToolStarted, "type">} call
   * @param {string} outputUrl Where all of its output will be.
   */
  constructor({ call_id, tool, input, actor }, outputUrl) {
    this.tool = tool;
    this.outputUrl = outputUrl;
    this.callId = call_id;
    this.subject = String(SUBJECTS.map((key) => input?.[key]).find((value) => value !== undefined) ?? "");
    this.status = element("span", "status", "running");
    this.output = element("pre", "output");
    this.output.tabIndex = 0;
    this.live = new LiveText(this.output, follower(this.output));
    this.footer = element("footer", "", element("span", "", `as ${actor}`));
    const title = [element("span", "tool", tool === "bash" ? "$" : tool), element("code", "subject", this.subject)];
    this.element = element("article", "card", element("header", "", ...title, this.status), this.output);
  }

  /** Where a subagent's work goes. */
  nested() {
    const existing = this.element.querySelector(":scope > .nested");
    return existing instanceof HTMLElement
      ? existing
      : this.element.insertBefore(element("div", "nested"), this.output);
  }

  /** @param {import("./events.js").OutsideRequest} request */
  addRequest({ method, url, write, sent }) {
    this.requests ??= this.element.appendChild(element("details", "requests", element("summary", "")));
    const [kind, tone] = sent ? (write ? ["write", "changed"] : ["read", ""]) : ["not sent", "deleted"];
    this.requests.append(element("div", "file", element("span", `kind ${tone}`, kind), `${method} ${url}`));
    this.requests.firstElementChild?.replaceChildren(
      `Requests with your credentials: ${this.requests.childElementCount - 1}`,
    );
  }

  /** @param {import("./events.js").Evidence} evidence Shows all of the output, with its line marked. */
  async reveal({ line, quote }) {
    const response = await fetch(this.outputUrl);
    if (!response.ok) return this.element.scrollIntoView();
    const lines = (await response.text()).split(/^/m);
    const end = line - 1 + quote.trim().split("\n").length;
    const mark = element("mark", "", lines.slice(line - 1, end).join(""));
    this.output.replaceChildren(lines.slice(0, line - 1).join(""), mark, lines.slice(end).join(""));
    this.output.focus({ preventScroll: true });
    mark.scrollIntoView({ block: "center" });
  }

  /** @param {Omit<import("./events.js").ToolFinished, "type" | "call_id">} result */
  finish({ output, is_error, exit_code, duration_ms, undoable, changes, display, has_full_output }) {
    this.live.close();
    this.output.replaceChildren(display ? terminal(display) : output);
    this.element.hidden = !is_error && SHOWN_ELSEWHERE.includes(this.tool);
    // A subagent's answer already stands above.
    this.output.hidden = !is_error && this.tool === "delegate";
    const isDraft = this.tool === "draft_runbook" && !is_error;
    if (has_full_output || isDraft) {
      const link = element("a", "full", isDraft ? "Download SKILL.md" : "Full output");
      this.footer.append(
        Object.assign(link, { href: this.outputUrl }, isDraft ? { download: "SKILL.md" } : { target: "_blank" }),
      );
    }
    this.element.classList.add(is_error ? "failed" : "done");
    const verdict = exit_code === undefined ? (is_error ? "failed" : "done") : `exit ${exit_code}`;
    this.status.textContent = duration_ms === undefined ? verdict : `${verdict} · ${duration(duration_ms)}`;
    if (changes?.files.length) this.element.append(changeList(changes));
    if (undoable === false) this.footer.append(element("span", "undo", "Cannot be undone"));
    // A call that a restart cut short has no duration, and may well have a checkpoint.
    else if (undoable || (duration_ms === undefined && this.tool !== "job"))
      this.footer.append(undoButton(this.callId, "Undo to before this"));
    if (this.footer.childElementCount > 1) this.element.append(this.footer);
  }
}

/** @param {number} milliseconds */
function duration(milliseconds) {
  return milliseconds < 1000 ? `${milliseconds} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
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
      if (diff) list.append(element("pre", "", ...diff.split(/^/m).map(diffLine)));
    }
  };
  list.addEventListener("toggle", fill, { once: true });
  return list;
}

/** @param {string} line */
function diffLine(line) {
  return element("span", { "+": "added", "-": "deleted" }[line.charAt(0)] ?? "", line);
}
