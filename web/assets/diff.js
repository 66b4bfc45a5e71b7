/** A unified diff, with its added and deleted lines coloured. */

import { element } from "./dom.js";

/** @param {string} diff */
export function diffLines(diff) {
  return diff.split(/^/m).map((line) => element("span", { "+": "added", "-": "deleted" }[line.charAt(0)] ?? "", line));
}

/** @param {string} text */
export function isDiff(text) {
  return /^@@ -\d+(,\d+)? \+\d+(,\d+)? @@/m.test(text);
}
