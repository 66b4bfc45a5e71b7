/** The first page: one message starts a session. */

import { call, root } from "./api.js";
import { setUpComposer } from "./composer.js";
import { byId } from "./dom.js";

/** @type {{id: string, project: string} | undefined} Reused if its first message has to be sent again. */
let session;

setUpComposer("draft", async (text, key) => {
  const project = byId("project", HTMLSelectElement).value;
  if (session?.project !== project)
    session = await call("POST", "sessions", { project, model: byId("model", HTMLSelectElement).value });
  await call("POST", `sessions/${session?.id}/messages`, { text }, { "Idempotency-Key": key });
  location.assign(new URL(`sessions/${session?.id}`, root));
});
