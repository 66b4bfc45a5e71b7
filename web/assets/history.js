/** The log is loaded from its end, a page at a time, so that its length costs nothing until the reader scrolls up. */

import { call } from "./api.js";
import { attempt, autoScroll, byId } from "./dom.js";

const FIRST_PAGE = 50;
const LATER_PAGE = 150;

export class History {
  #scroller = byId("scroller", HTMLElement);
  #button = byId("earlier", HTMLElement);
  /** @type {Promise<void> | undefined} */
  #loading;
  /** How many events are not loaded. */
  #left = 0;

  /**
   * @param {import("./transcript.js").Transcript} transcript
   * @param {() => void} onLoad
   */
  constructor(transcript, onLoad) {
    this.transcript = transcript;
    this.onLoad = onLoad;
    const latest = byId("latest", HTMLElement);
    const observer = new ResizeObserver(
      autoScroll(this.#scroller, (following) => latest.toggleAttribute("hidden", following)),
    );
    observer.observe(transcript.root);
    observer.observe(this.#scroller);
    latest.addEventListener("click", () => this.toEnd());
    this.#button.addEventListener("click", () => attempt(() => this.#earlier()));
  }

  toEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** @param {number} lastSeq */
  async open(lastSeq) {
    this.#left = lastSeq;
    await this.#load(FIRST_PAGE);
    const near = new IntersectionObserver(
      async (entries) => {
        if (!entries.at(-1)?.isIntersecting) return;
        if (await this.#earlier().catch(() => true)) return;
        // Observing anew reports whether the top is still in view.
        near.unobserve(this.#button);
        if (this.#left) near.observe(this.#button);
      },
      { root: this.#scroller, rootMargin: "200px" },
    );
    near.observe(this.#button);
  }

  /** @param {string} id A call's or a job's. */
  async cardOf(id) {
    while (!this.transcript.cards.has(id) && this.#left) await this.#earlier();
    return this.transcript.cards.get(id);
  }

  #earlier() {
    this.#loading ??= this.#load(LATER_PAGE).finally(() => {
      this.#loading = undefined;
    });
    return this.#loading;
  }

  /** @param {number} count */
  async #load(count) {
    const limit = Math.min(count, this.#left);
    if (!limit) return;
    const path = `sessions/${this.transcript.sessionId}/events?html=true&after=${this.#left - limit}&limit=${limit}`;
    const { events } = await call("GET", path);
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    this.transcript.prepend(events);
    this.#left -= limit;
    this.#button.hidden = !this.#left;
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
    this.onLoad();
  }
}
