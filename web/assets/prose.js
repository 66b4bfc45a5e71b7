/** Code and paths in what the model has written. */

import { fileAddress } from "./addresses.js";
import { copyButton } from "./clipboard.js";
import { diffLines, isDiff } from "./diff.js";
import { element, link, textNodes, wrapMatches } from "./dom.js";

const PATH = /(?<![\w/.:-])(\/workspace\/[^\s"'`()[\]<>*—–“”]*[^\s"'`()[\]<>*—–“”.,:;!?])/;
const FENCED = /^[ \t]*```[^`\n]*\n([\s\S]*?)\n?^[ \t]*```[ \t]*$/m;

/**
 * Puts a block in a frame with a button that copies it. It can be scrolled by keyboard.
 * @param {HTMLElement} block
 * @param {string} what
 * @param {() => string} [text]
 */
export function framed(block, what, text = () => block.textContent?.trimEnd() ?? "") {
  const frame = element("div", "code");
  block.replaceWith(frame);
  block.tabIndex = 0;
  frame.append(block, copyButton(what, text));
  return frame;
}

/** @param {HTMLElement} root Each path under /workspace in its text becomes a link. */
export function linkPaths(root) {
  const linked = (/** @type {string} */ path) => link(fileAddress(path), path);
  for (const node of textNodes(root)) {
    if (!PATH.test(node.data) || node.parentElement?.closest("a, pre")) continue;
    // As code of its own, a path may have spaces.
    const isWhole =
      node.parentElement?.matches("code") &&
      /^\/workspace\/[^*|;&<>]*\.\w+$/.test(node.data) &&
      !/ [-/]/.test(node.data);
    node.replaceWith(...(isWhole ? [linked(node.data)] : wrapMatches(node.data, PATH, linked)));
  }
}

/** @param {string} text What is between backticks becomes code. */
export function withCode(text) {
  return wrapMatches(text, /`([^`\n]+)`/, (code) => element("code", "", code));
}

/**
 * A report is no Markdown, which would take the stars and underscores out of a command. Only its backticks count.
 * @param {string} text
 */
export function prose(text) {
  const blocks = text
    .replaceAll("\r\n", "\n")
    .split(FENCED)
    .flatMap((part, index) => {
      if (index % 2) return [framed(element("pre", "", ...(isDiff(part) ? diffLines(part) : [part])), "code")];
      return part.trim() ? [element("p", "", ...withCode(part.trim()))] : [];
    });
  const made = element("div", "prose", ...blocks);
  linkPaths(made);
  return made;
}
