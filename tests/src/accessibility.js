// Lists what falls short of WCAG 2.2 AA in what is shown, as far as a script can tell.
const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

function luminance(...layers) {
  for (const colour of layers) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => linear(value / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function contrast(element) {
  const behind = [];
  for (let at = element; at; at = at.parentElement) behind.unshift(getComputedStyle(at).backgroundColor);
  const [back, front] = [luminance(...behind), luminance(...behind, getComputedStyle(element).color)];
  return (Math.max(back, front) + 0.05) / (Math.min(back, front) + 0.05);
}

const CONTROLS = "a[href], button, input, select, textarea, summary";

/** A small target passes if it is part of a sentence, or if a circle of 24 pixels around it touches no other. */
function isTooSmall(element, others) {
  const box = element.getBoundingClientRect();
  if (Math.min(box.width, box.height) >= 23.9 || getComputedStyle(element).display === "inline") return false;
  const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
  const isOnTop = (it, { left, top, width, height }) => it.contains(document.elementFromPoint(left + width / 2, top + height / 2));
  return isOnTop(element, box) && others.some((other) => {
    const near = other.getBoundingClientRect();
    const distance = Math.hypot(Math.max(near.left - x, 0, x - near.right), Math.max(near.top - y, 0, y - near.bottom));
    return other !== element && distance < 12 && isOnTop(other, near);
  });
}

function scrollsOutOfReach(element) {
  const { overflowX, overflowY } = getComputedStyle(element);
  const scrolls = (overflowX === "auto" && element.scrollWidth > element.clientWidth + 1) || (overflowY === "auto" && element.scrollHeight > element.clientHeight + 1);
  return scrolls && element.tabIndex < 0 && !element.querySelector(`${CONTROLS}, [tabindex="0"]`);
}

globalThis.shortfalls = () => {
  const frames = [...document.querySelectorAll("html, main, #scroller, dialog[open]")];
  const found = frames.filter((frame) => frame.scrollWidth > frame.clientWidth).map(({ tagName }) => `${tagName} is too wide`);
  if (!document.title || !document.documentElement.lang) found.push("the page has no title or no language");
  const shown = [...document.body.querySelectorAll("*")].filter((element) => element.checkVisibility());
  const controls = shown.filter((element) => element.matches(CONTROLS));
  for (const element of shown) {
    const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const name = element.ariaLabel || element.alt || element.labels?.length || (element.matches("a, button, summary") && (/\w/.test(element.textContent) || element.querySelector("img")?.alt));
    const isControl = element.matches(CONTROLS);
    const checks = {
      "too little contrast": hasText && !element.disabled && contrast(element) < 4.5,
      "no name": (isControl || element.matches("progress, img:not([alt=''])")) && !name,
      "a control inside a control": isControl && element.querySelector(CONTROLS),
      "a target that is too small": isControl && isTooSmall(element, controls),
      "no way to scroll it by keyboard": scrollsOutOfReach(element),
      "an id that is used twice": element.id && document.querySelectorAll(`[id="${element.id}"]`).length > 1,
      "a list with more than items": element.matches("ul, ol") && element.querySelector(":scope > :not(li)"),
    };
    for (const [what, fails] of Object.entries(checks)) if (fails) found.push(`${what}: ${element.outerHTML.slice(0, 120)}`);
  }
  return found;
};
