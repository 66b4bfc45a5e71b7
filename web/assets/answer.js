/** One of the model's answers. All HTML here has been sanitised by the server. */

import { copyButton } from "./clipboard.js";
import { element } from "./dom.js";
import { framed, linkPaths } from "./prose.js";

/** @param {HTMLTableElement} table Each line begins with a bar, so no spreadsheet takes a cell for a formula. */
function asMarkdown({ rows }) {
  const cells = [...rows].map((row) => [...row.cells].map((cell) => cell.innerText.replaceAll("|", "\\|")));
  cells.splice(
    1,
    0,
    cells[0].map(() => "---"),
  );
  return cells.map((row) => `| ${row.join(" | ")} |`).join("\n");
}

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
    for (const block of prose.querySelectorAll("pre")) framed(block, "code");
    for (const table of prose.querySelectorAll("table")) framed(table, "table", () => asMarkdown(table));
    linkPaths(prose);
    this.element.className = "answer";
    this.element.replaceChildren(
      prose,
      copyButton("answer", () => text),
    );
  }
}
