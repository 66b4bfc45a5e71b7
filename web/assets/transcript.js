/** Draws a session's events. It may begin anywhere in the log, and earlier events can be put in front. */

import { Answer } from "./answer.js";
import { apiUrl } from "./api.js";
import { Card } from "./card.js";
import { element } from "./dom.js";
import { line, linesOf } from "./event-lines.js";
import { Findings } from "./findings.js";
import { cost, moment, timeOfDay } from "./format.js";
import { foldRuns } from "./runs.js";

/** @typedef {import("./events.js").SessionEvent} SessionEvent */

/** @type {Record<string, string>} */
const ENDINGS = {
  stopped: "Stopped.",
  interrupted: "The server restarted during this turn. Send a message to go on.",
};

const UNCHECKED = "The agent's last report was not accepted, so what it says here has not been checked.";

/** @type {Record<string, string>} */
const VIAS = { slack: "Slack", mcp: "a coding agent" };

/** @param {number | undefined} seq */
function postButton(seq) {
  const made = Object.assign(element("button", "post", "Post to the chat"), { type: "button" });
  made.dataset.post = String(seq);
  return made;
}

/** @param {SessionEvent} event The card that it adds to, if any. */
function cardIdOf(event) {
  if (event.type === "tool_finished" || event.type === "request") return event.call_id;
  if (event.type === "job_finished") return event.job_id;
  return event.type === "output_delta" ? event.item_id : event.parent_call_id;
}

/** @param {string} text */
function thinking(text) {
  return element("details", "thinking", element("summary", "", "Thinking"), element("p", "", text));
}

export class Transcript {
  /** @type {Map<string, HTMLElement>} */
  #turns = new Map();
  /** @type {Map<string, Answer>} */
  #answers = new Map();
  /** @type {SessionEvent[]} Those whose card or report is not here yet. */
  #orphans = [];
  /** @type {Map<number | undefined, Findings>} */
  #reports = new Map();
  /** @type {Set<HTMLElement>} The turns whose runs must be folded anew. */
  #changed = new Set();
  /** @type {{seq: number, callId: string, undoId?: string}[]} */
  #undos = [];

  /**
   * @param {HTMLElement} root
   * @param {string} sessionId
   * @param {Map<string, Card>} cards
   */
  constructor(root, sessionId, cards = new Map()) {
    this.root = root;
    this.sessionId = sessionId;
    this.cards = cards;
  }

  /** @param {SessionEvent[]} events They end just before the first that is here. */
  prepend(events) {
    const earlier = new Transcript(element("div", ""), this.sessionId, this.cards);
    for (const event of events) earlier.add(event);
    // What is here is never moved, which would cost it the focus and its place in each output.
    const rests = new Map(
      [...earlier.#turns].map(([id, section]) => [/** @type {Element} */ (section), this.#turns.get(id)]),
    );
    /** @type {Element | undefined} */
    let last;
    for (const item of [...earlier.root.children]) {
      const rest = rests.get(item);
      if (rest) rest.prepend(...item.children);
      else if (last) last.after(item);
      else this.root.prepend(item);
      last = rest ?? item;
    }
    for (const [id, section] of earlier.#turns) {
      if (!this.#turns.has(id)) this.#turns.set(id, section);
      this.#changed.add(this.#turns.get(id) ?? section);
    }
    for (const [seq, report] of earlier.#reports) this.#reports.set(seq, report);
    const waiting = this.#orphans;
    this.#orphans = earlier.#orphans;
    this.#undos.unshift(...earlier.#undos);
    this.#retry(waiting);
    this.#markUndone();
    this.fold();
  }

  fold() {
    this.#changed.delete(this.root);
    for (const turn of this.#changed) {
      settleDrafts(turn);
      foldRuns(turn);
    }
    this.#changed.clear();
  }

  /** @param {string} id A call's or an undo's. One that is not loaded came before all that is. */
  seqOf(id) {
    return this.cards.get(id)?.seq ?? this.#undos.find(({ undoId }) => undoId === id)?.seq ?? 0;
  }

  /** The loaded calls whose changes to files have not been undone, the latest first. */
  stepsInForce() {
    const steps = [...this.cards.values()].filter((card) => card.hasChangedFiles && !card.element.matches(".undone"));
    return steps.sort((a, b) => b.seq - a.seq);
  }

  /** An undo that a later one has gone back past no longer counts. */
  #markUndone() {
    /** @type {[number, number][]} */
    const spans = [];
    for (const { seq, callId } of this.#undos.toReversed())
      if (seq < (spans.at(-1)?.[0] ?? Infinity)) spans.push([this.seqOf(callId), seq]);
    if (!spans.length) return;
    for (const card of this.cards.values())
      card.showUndone(spans.some(([from, to]) => from <= card.seq && card.seq < to));
    for (const turn of this.#turns.values()) this.#changed.add(turn);
  }

  /** @param {SessionEvent[]} orphans */
  #retry(orphans) {
    for (const event of orphans) this.add(event);
  }

  /** @param {SessionEvent} event */
  add(event) {
    const section = this.#turnOf(event.turn_id);
    const cardId = cardIdOf(event);
    const card = this.cards.get(cardId ?? "");
    if (cardId && !card) {
      // Of live output, only the latest piece is worth keeping.
      if (event.seq === undefined) this.#orphans = this.#orphans.filter((old) => old.seq || cardIdOf(old) !== cardId);
      return void this.#orphans.push(event);
    }
    const turn = (event.parent_call_id && this.cards.get(event.parent_call_id)?.nested()) || section;
    if (event.seq !== undefined) this.#changed.add(card?.element.closest(".turn") ?? section);
    switch (event.type) {
      case "user_message": {
        if (event.via === "alert")
          return turn.append(line("opening", "Investigating unattended: it reads, and changes nothing."));
        const message = element("div", event.text.startsWith("!") ? "user direct" : "user", event.text);
        Object.assign(message.dataset, { time: timeOfDay(event.at), seq: event.seq });
        return turn.append(
          Object.assign(message, {
            title: `${event.actor}${event.via ? ` by ${VIAS[event.via]}` : ""}, ${moment(event.at)}`,
          }),
        );
      }
      case "text_delta":
        return this.#answer(event.item_id, turn).add(event);
      case "assistant_message":
        this.#answer(event.item_id, turn).finish(event);
        this.#answer(event.item_id, turn).element.dataset.seq = String(event.seq);
        if (!event.parent_call_id) this.#answer(event.item_id, turn).element.append(postButton(event.seq));
        return void this.#answers.delete(event.item_id);
      case "model_retry":
        this.#answer(event.item_id, turn).element.replaceWith(
          line("warning", `Trying again in ${event.wait_ms / 1000} s: ${event.cause}`),
        );
        return void this.#answers.delete(event.item_id);
      case "tool_started":
        turn.append(this.#card(event, turn.querySelector(":scope > .direct") ? "user" : "model").element);
        // Output from another server can overtake the start of its call.
        return this.#retry(this.#orphans.splice(0));
      case "job_started": {
        const actor = event.credentials ? "a job with credentials" : "a job without credentials";
        const job = this.#card(
          { call_id: event.job_id, tool: "job", input: { command: event.command }, actor, at: event.at },
          "job",
        );
        const starter = this.cards.get(event.call_id);
        if (starter) starter.job = job;
        this.#running().append(job.element);
        return this.#retry(this.#orphans.splice(0));
      }
      case "tool_finished":
      case "job_finished":
        return card?.finish(event);
      case "output_delta":
        return card?.output.live.add(event);
      case "request":
        return card?.addRequest(event);
      case "approval_requested":
      case "approval_resolved":
        return this.cards.get(event.call_id)?.showWaiting(event.type === "approval_requested");
      case "undone":
        this.#undos.push({ seq: event.seq ?? 0, callId: event.call_id, undoId: event.undo_id });
        this.#markUndone();
        return this.#aside(event);
      case "thinking":
        // It is stored after the answer that it led to has been streamed.
        if (event.text) turn.insertBefore(thinking(event.text), turn.querySelector(":scope > .streaming"));
        return;
      case "report": {
        const report = new Findings(event, this.sessionId);
        this.#reports.set(event.seq, report);
        report.element.append(postButton(event.seq));
        report.element.dataset.seq = String(event.seq);
        return turn.append(report.element);
      }
      case "report_marked": {
        const report = this.#reports.get(event.report_seq);
        return report ? report.showMark(event) : void this.#orphans.push(event);
      }
      case "turn_finished":
        return finish(turn, event);
      default:
        return this.#aside(event);
    }
  }

  /**
   * @param {ConstructorParameters<typeof Card>[0] & {parent_call_id?: string}} call
   * @param {Card["kind"]} kind
   */
  #card(call, kind) {
    const card = new Card(call, apiUrl(`sessions/${this.sessionId}/outputs/${call.call_id}`).href, kind);
    card.parent = this.cards.get(call.parent_call_id ?? "");
    this.cards.set(call.call_id, card);
    return card;
  }

  /** @param {string | undefined} id */
  #turnOf(id) {
    if (id === undefined) return this.root;
    const turn = this.#turns.get(id) ?? this.root.appendChild(element("section", "turn"));
    this.#turns.set(id, turn);
    return turn;
  }

  #running() {
    return this.root.querySelector(":scope > .turn:not(.finished)") ?? this.root;
  }

  /**
   * @param {string} itemId
   * @param {HTMLElement} turn
   */
  #answer(itemId, turn) {
    const answer = this.#answers.get(itemId) ?? new Answer();
    if (!this.#answers.has(itemId)) turn.append(answer.element);
    this.#answers.set(itemId, answer);
    return answer;
  }

  /**
   * What happens to the sandbox during a call is shown above that call.
   * @param {SessionEvent} event
   */
  #aside(event) {
    const lines = linesOf(event, this.sessionId, (id) => this.cards.get(id)?.inWords());
    if (!lines.length) return;
    for (const made of lines) made.dataset.seq = String(event.seq);
    const running = this.#running();
    const call =
      event.type.startsWith("sandbox") && running !== this.root && running.querySelector(".card:not(.done, .failed)");
    if (call) call.before(...lines);
    else running.append(...lines);
  }
}

/**
 * @param {HTMLElement} turn
 * @param {{reason: string, detail?: string, usage?: import("./events.js").Usage, at: string}} ending
 */
function finish(turn, { reason, detail, usage, at }) {
  for (const unfinished of turn.querySelectorAll(".streaming")) unfinished.remove();
  if (reason !== "done") turn.append(line(reason === "error" ? "error" : "", detail ?? ENDINGS[reason] ?? reason));
  if (usage) {
    const tokens = `${usage.input_tokens.toLocaleString()} tokens in, ${usage.output_tokens.toLocaleString()} out`;
    turn.append(line("usage", `${timeOfDay(at)} · ${tokens}${cost(usage.cost)}`));
  }
  turn.classList.add("finished");
}

/**
 * A refused report no longer matters once a later one is accepted. Either may be loaded first.
 * @param {HTMLElement} turn
 */
function settleDrafts(turn) {
  for (const draft of turn.querySelectorAll(".draft.failed:has(~ .findings)"))
    draft.classList.replace("failed", "done");
  if (turn.matches(".finished:has(.draft.failed):not(:has(.unchecked))"))
    turn.insertBefore(line("warning unchecked", UNCHECKED), turn.querySelector(":scope > .usage"));
}
