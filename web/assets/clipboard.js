/** Buttons that copy. */

import { button, element } from "./dom.js";

/**
 * @param {HTMLElement} pressed It says for a moment how that went.
 * @param {string} text
 */
export async function copy(pressed, text) {
  pressed.dataset.label ??= pressed.textContent ?? "";
  // Over plain HTTP there is no clipboard API.
  const worked = await (navigator.clipboard?.writeText(text) ?? Promise.reject()).then(
    () => true,
    () => copySelected(pressed, text),
  );
  pressed.textContent = worked ? "Copied" : "Not copied";
  setTimeout(() => pressed.replaceChildren(pressed.dataset.label ?? ""), 1500);
}

/**
 * @param {HTMLElement} pressed
 * @param {string} text
 */
function copySelected(pressed, text) {
  const box = Object.assign(element("textarea", "unseen"), { value: text });
  pressed.after(box);
  box.select();
  const worked = document.execCommand("copy");
  box.remove();
  pressed.focus();
  return worked;
}

/**
 * @param {string} what
 * @param {() => string} text
 */
export function copyButton(what, text) {
  const made = button("quiet copy", `Copy ${what}`, () => copy(made, text()));
  return made;
}
