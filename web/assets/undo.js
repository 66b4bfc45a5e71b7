/** Which steps can be undone, and the dialog that says what an undo will and will not take back. */

import { call } from "./api.js";
import { AS_UNDONE, changeList } from "./change-list.js";
import { wire } from "./dialogs.js";
import { attempt, byId, element } from "./dom.js";
import { count } from "./format.js";

const MOST_LISTED = 20;

function buttons() {
  return /** @type {NodeListOf<HTMLButtonElement>} */ (document.querySelectorAll("[data-undo]"));
}

export class Undo {
  #callId = "";

  /**
   * @param {import("./transcript.js").Transcript} transcript
   * @param {() => void} onDone
   */
  constructor(transcript, onDone) {
    this.transcript = transcript;
    this.path = `sessions/${transcript.sessionId}/undo`;
    wire("undo", async (dialog) => {
      await call("POST", this.path, { call_id: this.#callId });
      dialog.close();
      onDone();
    });
  }

  disable() {
    for (const button of buttons()) button.disabled = true;
    byId("undo-last", HTMLButtonElement).disabled = true;
  }

  /** @param {() => boolean} isIdle A turn may begin before the answer comes. */
  async refresh(isIdle) {
    const undoable = new Set((await call("GET", this.path)).call_ids);
    for (const button of isIdle() ? buttons() : []) {
      button.disabled = !undoable.has(button.dataset.undo);
      button.textContent = button.disabled ? "Can no longer be undone" : (button.dataset.label ?? "");
    }
    const last = this.transcript.stepsInForce().at(0)?.callId;
    const inMenu = byId("undo-last", HTMLButtonElement);
    inMenu.disabled = !isIdle() || !undoable.has(last);
    inMenu.dataset.step = last;
  }

  /**
   * @param {string} callId Or an earlier undo's id.
   * @param {{seq: number, what: string}[]} changesOutside
   */
  ask(callId, changesOutside) {
    this.#callId = callId;
    const [card, from] = [this.transcript.cards.get(callId), this.transcript.seqOf(callId)];
    const later = [...this.transcript.cards.values()].filter(
      (other) => other.seq > from && other.hasChangedFiles,
    ).length;
    const others = later ? `, and to before ${count(later, "later step")} that changed files` : "";
    const subject = card ? element("code", "", card.inWords()) : "that undo";
    byId("undo-what", HTMLElement).replaceChildren(
      `The sandbox's files go back to before ${card ? "the step " : ""}`,
      subject,
      `${others}.`,
    );

    const outside = changesOutside.filter(({ seq }) => seq > from).map(({ what }) => what);
    const more = outside.length > MOST_LISTED ? [`${outside.length - MOST_LISTED} more`] : [];
    const list = byId("undo-outside", HTMLElement);
    list.hidden = outside.length === 0;
    list.lastElementChild?.replaceChildren(
      ...[...outside.slice(0, MOST_LISTED), ...more].map((what) => element("li", "", what)),
    );
    byId("undo-jobs", HTMLElement).hidden = byId("jobs", HTMLElement).hidden;

    // A box of its own, which a late answer about another step cannot fill.
    const files = element("div", "", "Comparing the files…");
    byId("undo-files", HTMLElement).replaceChildren(files);
    byId("undo", HTMLDialogElement).showModal();
    attempt(() => this.#preview(callId, files), byId("undo-problem", HTMLElement));
  }

  /**
   * @param {string} callId
   * @param {HTMLElement} files
   */
  async #preview(callId, files) {
    /** @type {{changes: import("./events.js").Changes | null}} */
    const { changes } = await call("GET", `${this.path}/${encodeURIComponent(callId)}`).finally(() =>
      files.replaceChildren(),
    );
    if (changes?.files.length) files.append(Object.assign(changeList(changes, AS_UNDONE), { open: true }));
    else
      files.append(
        changes ? "No file differs, so nothing would change." : "This sandbox cannot list the files that differ.",
      );
  }
}
