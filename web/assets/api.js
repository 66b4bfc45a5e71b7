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

/**
 * @param {string} method
 * @param {string} path
 * @param {object | Blob} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, headers = {}) {
  const raw = body instanceof Blob;
  const response = await fetch(new URL(`api/v1/${path}`, root), {
    method,
    body: raw ? body : JSON.stringify(body),
    headers: { "Content-Type": raw ? "application/octet-stream" : "application/json", ...headers },
  }).catch(() => {
    throw new ApiError(0, "Glovebox cannot be reached. Try again.");
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new ApiError(response.status, answer.detail ?? `Glovebox answered ${response.status}`);
  return answer;
}
