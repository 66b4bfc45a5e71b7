/** A call's output: live, as it was stored, or with some lines marked. */

import { terminal } from "./ansi.js";
import { copyButton } from "./clipboard.js";
import { diffLines, isDiff } from "./diff.js";
import { attempt, autoScroll, button, element, link } from "./dom.js";
import { LiveText } from "./live-text.js";

const LINES_PER_BLOCK = 200;

/**
 * In blocks that the browser lays out only when they come into view.
 * @param {string[]} lines
 * @param {boolean} [asDiff]
 */
function blocks(lines, asDiff) {
  const count = Math.ceil(lines.length / LINES_PER_BLOCK);
  return Array.from({ length: count }, (_, index) => {
    const text = lines.slice(index * LINES_PER_BLOCK, (index + 1) * LINES_PER_BLOCK).join("");
    return element("div", count > 1 ? "block" : "", ...(asDiff ? diffLines(text) : [text]));
  });
}

/** @param {string} text */
function linesOf(text) {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

/**
 * @param {HTMLElement} box It gets the text, and scrolls to the mark.
 * @param {string} text
 * @param {[number, number]} [range]
 */
export function showLines(box, text, range) {
  const lines = linesOf(text);
  if (!range || range[0] > lines.length) return box.replaceChildren(...blocks(lines, isDiff(text)));
  const mark = element("mark", "", lines.slice(range[0] - 1, range[1]).join(""));
  box.replaceChildren(...blocks(lines.slice(0, range[0] - 1)), mark, ...blocks(lines.slice(range[1])));
  mark.scrollIntoView({ block: "center" });
  box.scrollLeft = 0;
}

export class Output {
  element = Object.assign(element("pre", "output"), { tabIndex: 0, role: "group", ariaLabel: "Output" });
  live = new LiveText(this.element, autoScroll(this.element));
  /** @type {HTMLElement[]} */
  #choices = [];

  /** @param {string} url Where all of it will be. */
  constructor(url) {
    this.url = url;
  }

  async #whole() {
    const response = await fetch(this.url);
    if (!response.ok) throw new Error("The full output cannot be fetched. Try again.");
    return response.text();
  }

  /** @param {boolean} isWhole */
  #press(isWhole) {
    for (const [index, choice] of this.#choices.entries()) choice.ariaPressed = String(isWhole === (index === 0));
  }

  /** @param {[number, number]} lines */
  async mark(lines) {
    showLines(this.element, await this.#whole(), lines);
    this.#press(true);
    this.element.focus({ preventScroll: true });
  }

  /**
   * Returns its controls. The model gets no colours, and only the ends of a long output.
   * @param {{output: string, display?: string, has_full_output?: boolean}} result
   */
  show({ output, display, has_full_output }) {
    const choose = async (/** @type {boolean} */ whole) => {
      if (whole && display) this.element.replaceChildren(terminal(display));
      else showLines(this.element, whole && has_full_output ? await this.#whole() : output);
      this.#press(whole);
    };
    if (display || has_full_output)
      this.#choices = [true, false].map((whole) =>
        button("quiet", whole ? "Full output" : "What the model saw", () => attempt(() => choose(whole))),
      );
    choose(!has_full_output);
    const wrap = button("quiet wrap", "Wrap lines", () => {
      wrap.ariaPressed = String(this.element.classList.toggle("wrapped"));
    });
    wrap.ariaPressed = "false";
    const raw = Object.assign(link(this.url, "Raw"), { className: "full", target: "_blank" });
    return [
      ...(this.#choices.length ? [element("span", "tabs", ...this.#choices)] : []),
      copyButton("output", () => (has_full_output ? (this.element.textContent ?? "") : output)),
      ...(/^.{70}/m.test(output) ? [wrap] : []),
      ...(has_full_output ? [raw] : []),
    ];
  }
}
