/** The first page: one message starts a session. */

import { call, sessionUrl } from "./api.js";
import { setUpComposer } from "./composer.js";
import { byId } from "./dom.js";
import { Uploads } from "./uploads.js";

const uploads = new Uploads();
const [project, model] = [byId("project", HTMLSelectElement), byId("model", HTMLSelectElement)];
/** Reused if an upload or the first message has to be sent again. */
let sessionId = "";

setUpComposer("draft", async (text, key) => {
  sessionId ||= (await call("POST", "sessions", { project: project.value, model: model.value })).id;
  project.disabled = model.disabled = true;
  await uploads.send(sessionId);
  await call("POST", `sessions/${sessionId}/messages`, { text }, { "Idempotency-Key": key });
  sessionStorage.removeItem("view");
  location.assign(sessionUrl(sessionId));
});

call("GET", "sessions?limit=1").then(({ sessions }) => {
  byId("welcome", HTMLElement).hidden = sessions.length > 0;
}, console.warn);
