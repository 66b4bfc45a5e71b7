/** Building elements. Text is only ever added as text. */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} className
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[K]}
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`The page has no #${id}`);
  return found;
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => unknown} onClick
 */
export function button(className, label, onClick) {
  const made = Object.assign(element("button", className, label), { type: "button" });
  made.addEventListener("click", onClick);
  return made;
}

/**
 * @param {string | URL} url
 * @param {...(Node | string)} children
 */
export function link(url, ...children) {
  return Object.assign(element("a", "", ...children), { href: String(url) });
}

/**
 * Runs an action, and shows why if it fails.
 * @param {() => Promise<unknown>} action
 * @param {HTMLElement} [problem]
 */
export async function attempt(action, problem = byId("problem", HTMLElement)) {
  problem.hidden = true;
  try {
    await action();
  } catch (error) {
    problem.textContent = error instanceof Error ? error.message : String(error);
    problem.hidden = false;
  }
}

/**
 * Buttons of which one is pressed.
 * @param {HTMLElement} group
 * @param {string} first
 * @param {(value: string) => void} onChoice
 */
export function tabs(group, first, onChoice) {
  const choose = (/** @type {string} */ value) => {
    for (const tab of group.querySelectorAll("button")) tab.ariaPressed = String(tab.value === value);
    onChoice(value);
  };
  group.addEventListener("click", ({ target }) => target instanceof HTMLButtonElement && choose(target.value));
  choose(first);
}

/**
 * Keeps a scrolling box at its end as it grows, unless the reader has scrolled up.
 * @param {HTMLElement} box
 * @param {(following: boolean) => void} [onScroll]
 * @returns {() => void} Call it after each change.
 */
export function autoScroll(box, onScroll) {
  let following = true;
  let lastTop = 0;
  const look = () => {
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    following = atEnd || (following && box.scrollTop >= lastTop);
    lastTop = box.scrollTop;
    onScroll?.(following);
  };
  box.addEventListener("scroll", look);
  return () => {
    // The reader may have moved since the last scroll event.
    look();
    if (following) box.scrollTop = box.scrollHeight;
    lastTop = box.scrollTop;
  };
}

/**
 * The pieces of a text, with each match of the pattern's one group made into something else.
 * @param {string} text
 * @param {RegExp} pattern
 * @param {(match: string) => HTMLElement} wrap
 */
export function wrapMatches(text, pattern, wrap) {
  return text.split(pattern).map((part, index) => (index % 2 ? wrap(part) : part));
}

/** @param {Element} root It may be changed while the list is gone through. */
export function textNodes(root) {
  const [walker, nodes] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), /** @type {Text[]} */ ([])];
  while (walker.nextNode()) nodes.push(/** @type {Text} */ (walker.currentNode));
  return nodes;
}
