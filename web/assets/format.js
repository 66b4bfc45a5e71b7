/** Numbers and times, as people read them. */

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const seconds = Math.round(milliseconds / 1000);
  if (seconds >= 60) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return milliseconds < 1000 ? `${milliseconds} ms` : `${(milliseconds / 1000).toFixed(1)} s`;
}

/** @param {number | undefined} amount */
export function cost(amount) {
  return amount ? ` · cost ${amount.toFixed(amount < 1 ? 4 : 2)}` : "";
}

/** @param {{tokens: number, cost: number}} spent */
export function spending(spent) {
  return spent.tokens ? `${spent.tokens.toLocaleString()} tokens${cost(spent.cost)}` : "nothing";
}

/** @param {string} at */
export function moment(at) {
  return new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

/** @param {string} at */
export function ago(at) {
  const minutes = Math.floor((Date.now() - Date.parse(at)) / 60_000);
  if (minutes < 60) return minutes < 1 ? "just now" : `${minutes} min ago`;
  return minutes < 1440
    ? `${Math.floor(minutes / 60)} h ago`
    : new Date(at).toLocaleDateString(undefined, { dateStyle: "medium" });
}

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** @param {string} at To the second, and with its day unless that is today. */
export function timeOfDay(at) {
  const date = new Date(at);
  return `${date.toDateString() === new Date().toDateString() ? "" : `${DAY.format(date)}, `}${TIME.format(date)}`;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${number} ${noun}${number === 1 ? "" : "s"}`;
}
