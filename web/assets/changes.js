/** Asks what to do with changes under /workspace that are large, or that cannot be kept. */

import { ApiError, call } from "./api.js";
import { byId } from "./dom.js";

const [TOO_LARGE, UNREACHABLE] = [409, 502];

/**
 * Archives or copies a session.
 * @param {string} path
 * @param {string} [changes]
 * @returns {Promise<{id: string} | null>} Null if the user cancels.
 */
export async function keepingChanges(path, changes) {
  try {
    return await call("POST", path, { changes });
  } catch (error) {
    if (!(error instanceof ApiError && [TOO_LARGE, UNREACHABLE].includes(error.status))) throw error;
    const dialog = byId("changes", HTMLDialogElement);
    byId("changes-detail", HTMLElement).textContent = error.message.replaceAll("`", "");
    byId("keep-changes", HTMLElement).hidden = error.status === UNREACHABLE || changes === "keep";
    dialog.returnValue = "";
    dialog.showModal();
    await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
    return dialog.returnValue ? keepingChanges(path, dialog.returnValue) : null;
  }
}
