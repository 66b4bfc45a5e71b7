/** One of the model's answers. All HTML here has been sanitised by the server. */

import { copyButton } from "./clipboard.js";
import { element } from "./dom.js";

export class Answer {
  #settled = element("div", "");
  #open = element("div", "");
  element = element("div", "answer streaming", this.#settled, this.#open);

  /** @param {import("./events.js").Delta} delta */
  add({ draft }) {
    if (!draft) return;
    if (draft.reset) this.#settled.replaceChildren();
    this.#settled.insertAdjacentHTML("beforeend", draft.settled);
    this.#open.innerHTML = draft.open;
  }

  /** @param {{text: string, html: string}} whole */
  finish({ text, html }) {
    const prose = element("div", "");
    prose.innerHTML = html;
    for (const block of prose.querySelectorAll("pre")) {
      const frame = element("div", "code");
      block.replaceWith(frame);
      block.tabIndex = 0;
      frame.append(
        block,
        copyButton("code", () => block.textContent?.trimEnd() ?? ""),
      );
    }
    this.element.className = "answer";
    this.element.replaceChildren(
      prose,
      copyButton("answer", () => text),
    );
  }
}
