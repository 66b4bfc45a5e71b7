/** Marks the words of a search in a text. */

import { element } from "./dom.js";

/** @param {string} words */
function anyOf(words) {
  const each = words.match(/\S+/g)?.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return new RegExp(`(${each?.join("|") ?? "(?!)"})`, "i");
}

/**
 * @param {string} text
 * @param {string} words
 */
export function marked(text, words) {
  return text.split(anyOf(words)).map((part, index) => (index % 2 ? element("mark", "", part) : part));
}

/**
 * Marks the first piece of visible text that has one of the words, and returns its first mark.
 * @param {Element} root
 * @param {string} words
 */
export function markFirst(root, words) {
  const [pattern, walker] = [anyOf(words), document.createTreeWalker(root, NodeFilter.SHOW_TEXT)];
  while (walker.nextNode()) {
    const text = /** @type {Text} */ (walker.currentNode);
    if (!pattern.test(text.data) || !text.parentElement?.checkVisibility()) continue;
    const parts = marked(text.data, words);
    text.replaceWith(...parts);
    return /** @type {Element} */ (parts[1]);
  }
  return undefined;
}
