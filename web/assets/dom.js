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
 * Keeps a scrolling box at its end as it grows, unless the reader has scrolled up.
 * @param {HTMLElement} box
 * @returns {() => void} Call it after each change.
 */
export function follower(box) {
  let following = true;
  let lastTop = 0;
  box.addEventListener("scroll", () => {
    const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
    following = atEnd || (following && box.scrollTop >= lastTop);
    lastTop = box.scrollTop;
  });
  return () => {
    if (following) box.scrollTop = box.scrollHeight;
  };
}
