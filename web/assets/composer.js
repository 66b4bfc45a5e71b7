/** The message box. What is typed is kept until the server has it. */

import { attempt, byId } from "./dom.js";

/**
 * @param {string} draftKey
 * @param {(text: string, idempotencyKey: string) => Promise<void>} deliver
 */
export function setUpComposer(draftKey, deliver) {
  const form = byId("composer", HTMLFormElement);
  const box = byId("text", HTMLTextAreaElement);
  const send = byId("send", HTMLButtonElement);
  // Sending the same text again after a failure reuses the key, so it cannot arrive twice.
  let unconfirmed = { text: "", key: "" };

  box.value ||= sessionStorage.getItem(draftKey) ?? "";
  box.addEventListener("input", () => sessionStorage.setItem(draftKey, box.value));
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const text = box.value;
    if (!text.trim() || send.disabled) return;
    if (text !== unconfirmed.text) unconfirmed = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    send.disabled = true;
    await attempt(async () => {
      await deliver(text, unconfirmed.key);
      unconfirmed = { text: "", key: "" };
      if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
      sessionStorage.setItem(draftKey, box.value);
    });
    send.disabled = false;
  });
}
