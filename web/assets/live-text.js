/** Text that arrives in deltas, drawn at most once a frame and bounded in size. */

import { terminal } from "./ansi.js";

const MOST_CHARACTERS = 100_000;
const encoder = new TextEncoder();
const decoder = new TextDecoder();

export class LiveText {
  #text = "";
  /** The offset, in bytes, just past what has arrived. */
  #end = 0;
  #frame = 0;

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
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#frame = 0;
    this.target.replaceChildren(terminal(this.#text));
    this.onDraw?.();
  }

  close() {
    cancelAnimationFrame(this.#frame);
  }
}
