/** The files that a step has changed, with their diffs. */

import { diffLines } from "./diff.js";
import { element } from "./dom.js";
import { framed } from "./prose.js";

const AS_DONE = { added: "added", changed: "changed", deleted: "deleted" };
/** What an undo does with each kind of change. */
export const AS_UNDONE = { added: "removed", changed: "put back", deleted: "brought back" };

/**
 * @param {import("./events.js").Changes} changes
 * @param {Record<string, string>} [words] For each kind.
 */
export function changeList({ files, truncated }, words = AS_DONE) {
  const tone = (/** @type {string} */ kind) => (words === AS_DONE ? kind : "");
  const counts = Object.keys(words).flatMap((kind) => {
    const count = files.filter((file) => file.kind === kind).length;
    return count ? [element("span", `count ${tone(kind)}`, `${count} ${words[kind]}`), " "] : [];
  });
  const list = element("details", "changes", element("summary", "", "Files: ", ...counts, truncated ? "and more" : ""));
  const fill = () => {
    for (const { path, kind, diff } of files) {
      list.append(element("div", "file", element("span", `kind ${tone(kind)}`, words[kind]), path));
      if (diff && words === AS_DONE) list.append(framed(element("pre", "", ...diffLines(diff)), "diff", () => diff));
    }
  };
  list.addEventListener("toggle", fill, { once: true });
  return list;
}
