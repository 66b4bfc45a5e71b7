/** What every page of a signed-in user does: its sidebar, its dialogs and its keys. */

import { byId } from "./dom.js";
import { focusSearch } from "./sidebar.js";

function focusWhatMatters() {
  const places = [".approval .details", "#finding summary"].flatMap((selector) => [
    ...document.querySelectorAll(selector),
  ]);
  const place = places.find((own) => own.checkVisibility());
  if (place instanceof HTMLElement) place.focus();
}

/** @type {Record<string, () => void>} With Ctrl or ⌘, so that typing and screen readers are left alone. */
const SHORTCUTS = {
  k: focusSearch,
  O: () => byId("new", HTMLElement).click(),
  ".": () => document.getElementById("stop")?.click(),
  ";": focusWhatMatters,
  "/": () => byId("shortcuts", HTMLDialogElement).showModal(),
};

document.addEventListener("keydown", (event) => {
  if (document.querySelector("dialog[open]")) return;
  const shortcut = (event.ctrlKey || event.metaKey) && SHORTCUTS[event.shiftKey ? event.key.toUpperCase() : event.key];
  if (shortcut) {
    event.preventDefault();
    shortcut();
  } else if (event.key === "Escape" && !document.querySelector(":popover-open")) {
    document.getElementById("text")?.focus();
  }
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const { opens, closes, clicks } = target.dataset;
  const menu = target.closest(".menu-list");
  if (menu instanceof HTMLElement) menu.hidePopover();
  if (opens) byId(opens, HTMLDialogElement).showModal();
  if (clicks) byId(clicks, HTMLElement).click();
  if (closes !== undefined) target.closest("dialog")?.close();
});
