/** Renaming, deleting, copying and sharing a session. */

import { call, root, sessionUrl } from "./api.js";
import { keepingChanges } from "./changes.js";
import { copy } from "./clipboard.js";
import { attempt, button, byId, element } from "./dom.js";

/**
 * Returns what runs an action and shows its failure in the dialog. One runs at a time.
 * @param {string} id
 * @param {(dialog: HTMLDialogElement) => Promise<unknown>} onSubmit
 */
export function wire(id, onSubmit) {
  const dialog = byId(id, HTMLDialogElement);
  const run = async (/** @type {() => Promise<unknown>} */ action) => {
    if (dialog.ariaBusy) return;
    dialog.ariaBusy = "true";
    await attempt(action, /** @type {HTMLElement} */ (dialog.querySelector(".error")));
    dialog.ariaBusy = null;
  };
  dialog.addEventListener("submit", (event) => {
    event.preventDefault();
    run(() => onSubmit(dialog));
  });
  return run;
}

/**
 * @param {import("./api.js").Session} session
 * @param {() => Promise<void>} onRename
 */
export function setUpDialogs({ id, owner }, onRename) {
  const [path, title] = [`sessions/${id}`, byId("new-title", HTMLInputElement)];
  document.querySelector("[data-opens=rename]")?.addEventListener("click", () => {
    title.value = byId("title", HTMLElement).textContent ?? "";
    title.select();
  });
  wire("rename", async (dialog) => {
    await call("PATCH", path, { title: title.value });
    dialog.close();
    await onRename();
  });
  wire("delete", async () => {
    // The socket's closing would otherwise reload this page.
    document.body.dataset.leaving = "";
    await call("DELETE", path).catch((error) => {
      delete document.body.dataset.leaving;
      throw error;
    });
    location.assign(root);
  });
  wire("copy", async () => {
    const made = await keepingChanges(`${path}/copy`);
    if (!made) return;
    // The copy exists either way, and its page says who it is shared with.
    if (byId("share-back", HTMLInputElement).checked)
      await call("POST", `sessions/${made.id}/shares`, { audience: `user:${owner.id}` }).catch(console.warn);
    sessionStorage.removeItem("view");
    location.assign(sessionUrl(made.id));
  });
  setUpSharing(id);
}

/** @param {string} id */
function setUpSharing(id) {
  const [path, choice, copyLink] = [
    `sessions/${id}/shares`,
    byId("audience", HTMLSelectElement),
    byId("copy-link", HTMLElement),
  ];
  const run = wire("sharing", () => call("POST", path, { audience: choice.value }).then(show));

  async function show() {
    /**
     * @type {{shares: {share_id: string, audience: string, name: string}[],
     *   candidates: {audience: string, name: string, login: string | null}[]}}
     */
    const { shares, candidates } = await call("GET", path);
    const left = candidates.filter(({ audience }) => shares.every((share) => share.audience !== audience));
    const groups = ["People", "Groups"].flatMap((label) => {
      const options = left
        .filter(({ login }) => (login === null) === (label === "Groups"))
        .map(({ audience, name, login }) => new Option(login ? `${name} (${login})` : name, audience));
      return options.length ? [Object.assign(element("optgroup", "", ...options), { label })] : [];
    });
    choice.replaceChildren(
      new Option(left.length ? "Choose a person or a group" : "Nobody else has signed in", ""),
      ...groups,
    );
    const rows = shares.map(({ share_id, audience, name }) => {
      const revoke = button("", "Revoke", () =>
        run(() =>
          call("DELETE", `${path}/${share_id}`)
            .then(show)
            .then(() => choice.focus()),
        ),
      );
      revoke.ariaLabel = `Stop sharing with ${name}`;
      return element(
        "li",
        "",
        element("b", "", name),
        element("span", "", audience.startsWith("group:") ? "group" : ""),
        revoke,
      );
    });
    byId("shares", HTMLElement).replaceChildren(...rows);
  }

  byId("share", HTMLElement).addEventListener("click", () => {
    byId("sharing", HTMLDialogElement).showModal();
    run(show);
  });
  copyLink.addEventListener("click", () => copy(copyLink, sessionUrl(id).href));
}
