/** The log is loaded from its end, a page at a time, so that its length costs nothing until the reader scrolls up. */

import { call } from "./api.js";
import { attempt, autoScroll, byId } from "./dom.js";
import { markFirst } from "./search-highlight.js";

const FIRST_PAGE = 50;
const LATER_PAGE = 150;
const ASKED_PAGE = 1000;
/** Folded calls take no room, so without this a long run would be loaded whole to fill the screen. */
const MOST_UNASKED_PAGES = 2;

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
    this.follow = autoScroll(this.#scroller, (following) => latest.toggleAttribute("hidden", following));
    const observer = new ResizeObserver(this.follow);
    observer.observe(transcript.root);
    observer.observe(this.#scroller);
    latest.addEventListener("click", () => this.toEnd());
    this.#button.addEventListener("click", () => attempt(() => this.#earlier(ASKED_PAGE)));
  }

  toEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  /** To its start, if it is too long to be seen whole from the end. */
  toLatestAnswer() {
    const turn = [...this.transcript.root.querySelectorAll(":scope > .turn")].pop();
    const last = (/** @type {string} */ selector) => [...(turn?.querySelectorAll(`:scope > ${selector}`) ?? [])].pop();
    const answer = last(".findings") ?? last(".answer");
    // From the end, a move upwards counts as the reader's own.
    this.follow();
    if (!turn?.matches(":has(~ .undo-done)")) answer?.scrollIntoView({ block: "start" });
  }

  /** @param {number} lastSeq */
  async open(lastSeq) {
    this.#left = lastSeq;
    await this.#load(FIRST_PAGE);
    let unasked = 0;
    const near = new IntersectionObserver(
      async (entries) => {
        unasked = entries.at(-1)?.isIntersecting ? unasked + 1 : 0;
        // The calls of a subagent show only once its own is loaded.
        const hasEnough = unasked > MOST_UNASKED_PAGES && this.transcript.cards.size > 0;
        if (!unasked || hasEnough || (await this.#earlier(LATER_PAGE).catch(() => true))) return;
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
    while (!this.transcript.cards.has(id) && this.#left) await this.#earlier(ASKED_PAGE);
    return this.transcript.cards.get(id);
  }

  /**
   * @param {number} seq
   * @param {string} words To mark in it.
   */
  async showEvent(seq, words) {
    const { events } = await call("GET", `sessions/${this.transcript.sessionId}/events?after=${seq - 1}&limit=1`);
    const [event] = events;
    if (!event) throw new Error("This session has no such event.");
    while (this.#left >= seq) await this.#earlier(ASKED_PAGE);
    const { root } = this.transcript;
    const own = () => root.querySelector(`[data-seq="${event.report_seq ?? seq}"]`);
    // What a subagent said is drawn only once its call is.
    const callId = own() ? event.parent_call_id : (event.job_id ?? event.call_id ?? event.parent_call_id);
    const card = callId && (await this.cardOf(callId));
    await card?.reveal();
    own()?.classList.add("found", "chosen");
    own()?.classList.remove("folded");
    const found = own() ?? card?.element;
    found?.scrollIntoView({ block: "start" });
    if (found) markFirst(found, words)?.scrollIntoView({ block: "center" });
  }

  /** @param {number} count */
  #earlier(count) {
    this.#loading ??= this.#load(count).finally(() => {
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
