// Lists what falls short of WCAG AA in what is shown: contrast, names of controls, and sideways scrolling.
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

globalThis.shortfalls = () => {
  const found = document.documentElement.scrollWidth > innerWidth ? ["the page scrolls sideways"] : [];
  for (const element of document.body.querySelectorAll("*")) {
    if (!element.checkVisibility()) continue;
    const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const tag = element.outerHTML.slice(0, 120);
    if (hasText && !element.disabled && contrast(element) < 4.5) found.push(`contrast ${contrast(element)}: ${tag}`);
    const name = element.ariaLabel || element.alt || element.labels?.length || (element.matches("a, button") && /\w/.test(element.textContent));
    if (element.matches("a, button, input, select, textarea, progress, img:not([alt=''])") && !name) found.push(`no name: ${tag}`);
  }
  return found;
};
