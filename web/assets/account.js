/** The account page: each form names its own call. */

import { call } from "./api.js";
import { attempt } from "./composer.js";

for (const form of document.forms) {
  const { method, path, body } = form.dataset;
  if (!method || !path) continue;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(async () => {
      await call(method, path, body ? JSON.parse(body) : Object.fromEntries(new FormData(form)));
      location.reload();
    });
  });
}
