/** The addresses within a session's page: of a call, of some lines of its output, and of a file. */

/**
 * @param {string} callId
 * @param {[number, number]} [lines] The first and the last, counted from 1.
 */
export function callAddress(callId, lines) {
  const range = lines ? `&lines=${lines[0]}${lines[1] > lines[0] ? `-${lines[1]}` : ""}` : "";
  return `?call=${encodeURIComponent(callId)}${range}`;
}

/** @param {string} path */
export function fileAddress(path) {
  return `?file=${encodeURIComponent(path)}`;
}

/**
 * Follows such links without loading the page again, and goes to the address that the page was opened at.
 * @param {(callId: string, lines?: [number, number]) => void} showCall
 * @param {(path: string) => void} showFile
 */
export function followAddresses(showCall, showFile) {
  const visit = () => {
    const { call, lines, file } = Object.fromEntries(new URLSearchParams(location.search));
    const [first, last = first] = lines?.match(/[1-9]\d*/g)?.map(Number) ?? [];
    if (call) showCall(call, first ? [first, Math.max(first, last)] : undefined);
    else if (file) showFile(file);
  };
  document.addEventListener("click", (event) => {
    const address = event.target instanceof Element && event.target.closest("a[href^='?']")?.getAttribute("href");
    if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (address !== location.search) history.pushState(null, "", address);
    visit();
  });
  window.addEventListener("popstate", visit);
  visit();
}
