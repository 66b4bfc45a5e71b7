/** One tool call: what was asked, its output, what it changed, and its undo. */

import { element, follower } from "./dom.js";
import { LiveText } from "./live-text.js";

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

  /** @param {import("./events.js").ToolStarted} call */
  constructor({ call_id, tool, input, actor }) {
    this.callId = call_id;
    this.subject = String(input?.command ?? input?.path ?? input?.name ?? JSON.stringify(input));
    this.status = element("span", "status", "running");
    this.output = element("pre", "output");
    this.output.tabIndex = 0;
    this.live = new LiveText(this.output, follower(this.output));
    this.footer = element("footer", "", element("span", "", `as ${actor}`));
    const title = [element("span", "tool", tool === "bash" ? "$" : tool), element("code", "subject", this.subject)];
    this.element = element("article", "card", element("header", "", ...title, this.status), this.output);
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

  /** @param {import("./events.js").ToolFinished} result */
  finish({ output, is_error, exit_code, duration_ms, undoable, changes }) {
    this.live.close();
    this.output.textContent = output;
    this.element.classList.add(is_error ? "failed" : "done");
    const verdict = exit_code === undefined ? (is_error ? "failed" : "done") : `exit ${exit_code}`;
    this.status.textContent = duration_ms === undefined ? verdict : `${verdict} · ${duration(duration_ms)}`;
    if (changes?.files.length) this.element.append(changeList(changes));
    if (undoable === false) this.footer.append(element("span", "undo", "Cannot be undone"));
    // A call that a restart cut short has no duration, and may well have a checkpoint.
    else if (undoable || duration_ms === undefined) this.footer.append(undoButton(this.callId, "Undo to before this"));
    else return;
    this.element.append(this.footer);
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
