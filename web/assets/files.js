/** The files pane: what is kept, and the owner's view into the sandbox. */

import { apiUrl, call } from "./api.js";
import { button, byId, element, link } from "./dom.js";
import { size } from "./format.js";

/** @typedef {{id: string, name: string, size: number, image?: string}} StoredFile */

/**
 * @param {URL} url
 * @param {{name: string, size: number}} file
 */
function fileRow(url, file) {
  return element("li", "", Object.assign(link(url, file.name), { download: "" }), element("span", "", size(file.size)));
}

export class Files {
  #path = "/workspace";
  #latestRequest = 0;
  /** @type {Set<string>} */
  #links = new Set();

  /**
   * @param {string} sessionId
   * @param {boolean} isOwn
   */
  constructor(sessionId, isOwn) {
    this.base = `sessions/${sessionId}`;
    this.isOwn = isOwn;
  }

  /** @param {string} path */
  showFolder(path) {
    const [panel, tab] = [byId("panel", HTMLElement), byId("files-tab", HTMLElement)];
    this.#path = path;
    byId("crumbs", HTMLElement).replaceChildren();
    if (!panel.checkVisibility()) panel.showPopover();
    tab.click();
    tab.focus();
  }

  async refresh() {
    if (!byId("browser", HTMLElement).checkVisibility()) return;
    /** @type {Record<string, StoredFile[]>} */
    const kept = await call("GET", `${this.base}/files`);
    for (const kind of ["out", "attachments", "changes"]) {
      const rows = kept[kind].map((file) =>
        fileRow(apiUrl(`${this.base}/${kind}/${encodeURIComponent(file.id)}`), file),
      );
      byId(`kept-${kind}`, HTMLElement).lastElementChild?.replaceChildren(
        ...(rows.length ? rows : [element("li", "empty", "None yet.")]),
      );
    }
    byId("kept-changes", HTMLElement).hidden = kept.changes.length === 0;
    if (this.isOwn) await this.#list(this.#path);
  }

  /**
   * @param {string} path
   * @param {string} label
   */
  #opener(path, label) {
    return button("quiet", label, async () => {
      await this.#list(path);
      [...byId("crumbs", HTMLElement).querySelectorAll("button")].pop()?.focus();
    });
  }

  /**
   * @param {string} path
   * @param {string} [after]
   */
  async #list(path, after = "") {
    const [list, request] = [byId("folder", HTMLElement), ++this.#latestRequest];
    /** @type {{entries: {name: string, kind: string, size: number}[], next?: string, problem?: string}} */
    const { entries, next, problem } = await call(
      "GET",
      `${this.base}/sandbox/folder?${new URLSearchParams({ path, after })}`,
    ).catch((error) => ({ entries: [], problem: `${error.message}.` }));
    if (request !== this.#latestRequest) return;
    const names = path.split("/").filter(Boolean);
    if (path !== this.#path || !byId("crumbs", HTMLElement).hasChildNodes()) {
      const crumbs = names.map((name, index) => this.#opener(`/${names.slice(0, index + 1).join("/")}`, `${name}/`));
      byId("crumbs", HTMLElement).replaceChildren(
        Object.assign(this.#opener("/", "/"), { ariaLabel: "The root folder" }),
        ...crumbs,
      );
    }
    this.#path = path;
    const rows = entries.map((entry) => {
      // Listing a link to a file gives that file alone.
      const isItself = entries.length === 1 && entry.name === names.at(-1) && this.#links.has(path);
      const inner = isItself ? path : `/${[...names, entry.name].join("/")}`;
      if (entry.kind === "link") this.#links.add(inner);
      if (entry.kind === "file")
        return fileRow(apiUrl(`${this.base}/sandbox/file?${new URLSearchParams({ path: inner })}`), entry);
      return element("li", "", this.#opener(inner, `${entry.name}${entry.kind === "folder" ? "/" : " →"}`));
    });
    if (next)
      rows.push(
        element(
          "li",
          "",
          button("quiet", "Show more", () => this.#list(path, next)),
        ),
      );
    if (after) list.lastElementChild?.replaceWith(...rows);
    else list.replaceChildren(...(rows.length ? rows : [element("li", "empty", problem ?? "This folder is empty.")]));
  }
}
