/** Marks the words of a search in a text. */

import { element, textNodes, wrapMatches } from "./dom.js";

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
  return wrapMatches(text, anyOf(words), (word) => element("mark", "", word));
}

/**
 * Marks the first piece of visible text that has one of the words, and returns its first mark.
 * @param {Element} root
 * @param {string} words
 */
export function markFirst(root, words) {
  const pattern = anyOf(words);
  const text = textNodes(root).find((node) => pattern.test(node.data) && node.parentElement?.checkVisibility());
  const parts = marked(text?.data ?? "", words);
  text?.replaceWith(...parts);
  return parts.find((part) => part instanceof HTMLElement);
}
