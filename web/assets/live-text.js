/** Output that arrives in deltas, drawn a few times a second and bounded in size, so that a flood leaves the page usable. */

import { terminal } from "./ansi.js";

const MOST_CHARACTERS = 30_000;
const MOST_LINES = 500;
const DRAW_EVERY_MS = 60;
const encoder = new TextEncoder();
const decoder = new TextDecoder();

export class LiveText {
  #text = "";
  /** The offset, in bytes, just past what has arrived. */
  #end = 0;
  #timer = 0;

  /**
   * @param {HTMLElement} target
   * @param {() => void} [onDraw]
   */
  constructor(target, onDraw) {
    this.target = target;
    this.onDraw = onDraw;
  }

  /** @param {import("./events.js").Delta} delta After a reconnect, it overlaps what is here. */
  add({ offset, text }) {
    const bytes = encoder.encode(text);
    if (offset > this.#end) this.#text += "\n[…]\n";
    this.#text = (this.#text + decoder.decode(bytes.subarray(Math.max(0, this.#end - offset)))).slice(-MOST_CHARACTERS);
    this.#end = Math.max(this.#end, offset + bytes.length);
    this.#timer ||= setTimeout(() => this.#draw(), DRAW_EVERY_MS);
  }

  #draw() {
    this.#timer = 0;
    this.target.replaceChildren(terminal(this.#text.split("\n").slice(-MOST_LINES).join("\n")));
    this.onDraw?.();
  }

  close() {
    clearTimeout(this.#timer);
  }
}
