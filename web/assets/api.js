/** Calls to the JSON API. */

/** The site's root, wherever it is served. */
export const root = new URL("..", import.meta.url);

export class ApiError extends Error {
  /**
   * @param {number} status 0 if there was no answer.
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail.charAt(0).toUpperCase() + detail.slice(1));
    this.status = status;
  }
}

/** @param {unknown} error Whether it means that the user is signed out, or may not see the session. */
export function isRefusal(error) {
  return error instanceof ApiError && [401, 404].includes(error.status);
}

/**
 * @typedef {{source: string, state: "firing" | "resolved", severity: string | null, urgency: number,
 *   count: number, began_at: string,
 *   investigation: "queued" | "running" | "ended" | "failed" | "skipped" | "claimed", queue_cause: string | null,
 *   finding: string | null}} Alert
 * @typedef {{id: string, title: string, project: string, state: string, owner: {id: string, name: string},
 *   last_seq: number, updated_at: string, excerpt?: string, excerpt_seq?: number}} Session
 */

/** @param {string} path */
export function apiUrl(path) {
  return new URL(`api/v1/${path}`, root);
}

/** @param {string} id */
export function sessionUrl(id) {
  return new URL(`sessions/${id}`, root);
}

export const UNREACHABLE = "Glovebox cannot be reached. Try again.";

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, headers = {}) {
  const options = { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers } };
  const response = await fetch(apiUrl(path), options).catch(() => {
    throw new ApiError(0, UNREACHABLE);
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new ApiError(response.status, answer.detail ?? `Glovebox answered ${response.status}`);
  return answer;
}

/**
 * @param {string} sessionId
 * @param {string} text
 * @param {string} key With it, sending again has no effect.
 */
export function sendMessage(sessionId, text, key) {
  const headers = { "Idempotency-Key": key, "Time-Zone": Intl.DateTimeFormat().resolvedOptions().timeZone };
  return call("POST", `sessions/${sessionId}/messages`, { text }, headers);
}
