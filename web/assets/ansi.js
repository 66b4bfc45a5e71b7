/** Terminal output as elements: colours and bold are kept, other escapes dropped. */

import { element } from "./dom.js";

const ESCAPE = new RegExp(`${String.fromCharCode(27)}\\[([0-?]*)[ -/]*([@-~])`);
const COLOURS = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", "plain"];

/**
 * @param {string} raw
 * @returns {DocumentFragment}
 */
export function terminal(raw) {
  const lastState = (/** @type {string} */ line) => line.split("\r").findLast((state) => state !== "") ?? "";
  const pieces = raw.split("\n").map(lastState).join("\n").split(ESCAPE);
  const drawn = document.createDocumentFragment();
  let [colour, weight] = ["", ""];
  for (let index = 0; index < pieces.length; index += 3) {
    if (pieces[index])
      drawn.append(colour || weight ? element("span", `ansi ${colour} ${weight}`, pieces[index]) : pieces[index]);
    if (pieces[index + 2] !== "m") continue;
    for (const code of pieces[index + 1].split(";").map(Number)) {
      // The numbers after these name a colour that the page's palette does not have.
      if (code === 38 || code === 48) break;
      if (code === 0 || code === 39) colour = "";
      if (code === 0 || code === 22) weight = "";
      if (code === 1) weight = "bold";
      if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) colour = COLOURS[code % 10];
    }
  }
  return drawn;
}
