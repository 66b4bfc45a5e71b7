/** Numbers and times, as people read them. */

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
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
