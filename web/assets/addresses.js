/** The addresses within a session's page: of a call, of some lines of its output, of a file, and of an event. */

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
 * @param {{showCall: (callId: string, lines?: [number, number]) => void, showFile: (path: string) => void,
 *   showEvent: (seq: number, words: string) => void}} page
 */
export function followAddresses({ showCall, showFile, showEvent }) {
  const visit = () => {
    const { call, lines, file, event, words = "" } = Object.fromEntries(new URLSearchParams(location.search));
    const [first, last = first] = lines?.match(/[1-9]\d*/g)?.map(Number) ?? [];
    if (call) showCall(call, first ? [first, Math.max(first, last)] : undefined);
    else if (file) showFile(file);
    else if (/^[1-9]\d{0,8}$/.test(event)) showEvent(Number(event), words);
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
