/** Draws a session's events. */

import { Card, undoButton } from "./card.js";
import { element } from "./dom.js";
import { findings, showTodo } from "./findings.js";
import { LiveText } from "./live-text.js";

/** @type {Record<string, string>} */
const ENDINGS = {
  stopped: "Stopped.",
  interrupted: "The server restarted during this turn. Send a message to go on.",
};

/** @type {Record<string, string>} */
const REMOVALS = {
  archived: "The sandbox was destroyed.",
  reaped: "The sandbox was idle and has been destroyed. The next command gets a new one.",
  lost: "The sandbox is gone, with its files. The next command gets a new one.",
};

export class Transcript {
  /** @type {Map<string, HTMLElement>} The turns that have not finished, oldest first. */
  #turns = new Map();
  /** @type {Map<string, Card>} */
  #cards = new Map();
  /** @type {Map<string, LiveText>} */
  #answers = new Map();

  /**
   * @param {HTMLElement} root
   * @param {URL} outputs What a call's id is added to, for all of its output.
   */
  constructor(root, outputs) {
    this.outputs = outputs;
    this.root = root;
  }

  get working() {
    return this.#turns.size > 0;
  }

  /** @param {import("./events.js").SessionEvent} event */
  add(event) {
    const turn = this.#cards.get(event.parent_call_id ?? "")?.nested() ?? this.#turnOf(event.turn_id);
    switch (event.type) {
      case "user_message":
        return turn.append(element("div", event.text.startsWith("!") ? "user direct" : "user", event.text));
      case "text_delta":
        return this.#answer(event.item_id, turn).add(event);
      case "assistant_message": {
        const answer = element("div", "answer");
        // The server has sanitised it.
        answer.innerHTML = event.html;
        return this.#settle(event.item_id, turn, answer);
      }
      case "model_retry":
        return this.#settle(
          event.item_id,
          turn,
          note(`Trying again in ${event.wait_ms / 1000} s: ${event.cause}`, "warning"),
        );
      case "tool_started": {
        const card = new Card(event, this.outputs + event.call_id);
        this.#cards.set(event.call_id, card);
        return turn.append(card.element);
      }
      case "job_started": {
        const input = { command: event.command };
        const actor = event.credentials ? "you, with credentials" : "a job without credentials";
        const card = new Card({ call_id: event.job_id, tool: "job", input, actor }, this.outputs + event.job_id);
        const stop = element("button", "quiet undo", "Stop job");
        stop.dataset.job = event.job_id;
        card.status.append(stop);
        this.#cards.set(event.job_id, card);
        return ([...this.#turns.values()][0] ?? this.root).append(card.element);
      }
      case "job_finished":
        return this.#cards.get(event.job_id)?.finish(event);
      case "todo":
        return showTodo(event.items);
      case "report":
        return turn.append(findings(event, (evidence) => this.#cards.get(evidence.call_id)?.reveal(evidence)));
      case "compacted":
        return turn.append(note("Earlier steps were summed up, to fit the model's window."));
      case "output_delta":
        return this.#cards.get(event.item_id)?.live.add(event);
      case "request":
        return this.#cards.get(event.call_id)?.addRequest(event);
      case "tool_finished":
        return this.#cards.get(event.call_id)?.finish(event);
      case "turn_finished":
        for (const unfinished of turn.querySelectorAll(".streaming")) unfinished.remove();
        if (event.reason !== "done") {
          turn.append(
            note(event.detail ?? ENDINGS[event.reason] ?? event.reason, event.reason === "error" ? "error" : ""),
          );
        }
        if (event.usage) turn.append(note(spent(event.usage), "usage"));
        turn.classList.add("finished");
        return void this.#turns.delete(event.turn_id ?? "");
      default:
        return this.#aside(...this.#notes(event));
    }
  }

  /** @param {string | undefined} id */
  #turnOf(id) {
    if (id === undefined) return this.root;
    const turn = this.#turns.get(id) ?? this.root.appendChild(element("section", "turn"));
    this.#turns.set(id, turn);
    return turn;
  }

  /**
   * @param {string} itemId
   * @param {HTMLElement} turn
   */
  #answer(itemId, turn) {
    const answer = this.#answers.get(itemId) ?? new LiveText(turn.appendChild(element("div", "answer streaming")));
    this.#answers.set(itemId, answer);
    return answer;
  }

  /**
   * Puts the final form of an answer in the place of its streamed one.
   * @param {string} itemId
   * @param {HTMLElement} turn
   * @param {HTMLElement} final
   */
  #settle(itemId, turn, final) {
    this.#answer(itemId, turn).target.replaceWith(final);
    this.#answers.delete(itemId);
  }

  /**
   * What happens to the sandbox during a call is shown above that call.
   * @param {HTMLElement[]} notes
   */
  #aside(...notes) {
    const [running] = this.#turns.values();
    const call = running?.querySelector(".card:not(.done, .failed)");
    if (call) call.before(...notes);
    else (running ?? this.root).append(...notes);
  }

  /** @param {import("./events.js").SessionEvent} event */
  #notes(event) {
    switch (event.type) {
      case "sandbox_created": {
        const sources = event.sources.map(({ name, revision }) => `${name} (${revision})`).join(", ");
        const created = note(sources ? `New sandbox with ${sources}` : "New sandbox");
        return [created, ...event.warnings.map((warning) => note(warning, "warning"))];
      }
      case "sandbox_removed":
        return [note(REMOVALS[event.cause] ?? "The sandbox is gone.")];
      case "sandbox_rolled_back":
        return [note("The sandbox's machine crashed. Its most recent file changes may be gone.", "warning")];
      case "undone": {
        const subject = this.#cards.get(event.call_id)?.subject.split("\n")[0];
        const undone = note(subject ? `Files are back to before: ${subject}` : "The undo was reversed.");
        if (event.undo_id) undone.append(" ", undoButton(event.undo_id, "Reverse this"));
        return [undone];
      }
      case "attachment_added":
        return [note(`Attached /workspace/attachments/${event.name}`)];
      case "attachment_failed":
        return [
          note(`${event.name} is not in the sandbox: ${event.cause}. Attach it again when there is room.`, "warning"),
        ];
      case "archived":
        return [note("Archived.")];
      case "revived":
        return [note("Revived. The next command gets a new sandbox.")];
      default:
        return [];
    }
  }
}

/**
 * @param {string} text
 * @param {string} [tone]
 */
function note(text, tone = "") {
  return element("p", `note ${tone}`, text);
}

/** @param {import("./events.js").Usage} usage */
function spent({ input_tokens, output_tokens, cost }) {
  const tokens = `${input_tokens.toLocaleString()} tokens in, ${output_tokens.toLocaleString()} out`;
  return cost === undefined ? tokens : `${tokens} · cost ${cost.toFixed(cost < 1 ? 4 : 2)}`;
}
