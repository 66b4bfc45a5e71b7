/** The first page: one message starts a session. */

import { call, sendMessage, sessionUrl } from "./api.js";
import { setUpComposer } from "./composer.js";
import { byId, element } from "./dom.js";
import { Uploads } from "./uploads.js";

const uploads = new Uploads();
const [project, model] = [byId("project", HTMLSelectElement), byId("model", HTMLSelectElement)];
const [task, taskChoice] = [byId("task", HTMLInputElement), byId("task-choice", HTMLElement)];
/** Reused if an upload or the first message has to be sent again. */
let sessionId = "";

setUpComposer("draft", async (text, key) => {
  const newSession = { project: project.value, model: model.value, task: taskChoice.hidden ? null : task.value };
  sessionId ||= (await call("POST", "sessions", newSession)).id;
  project.disabled = model.disabled = task.disabled = true;
  await uploads.send(sessionId);
  await sendMessage(sessionId, text, key);
  sessionStorage.removeItem("view");
  location.assign(sessionUrl(sessionId));
});

async function showProject() {
  for (const about of document.querySelectorAll("[data-project]")) {
    const isChosen = about.getAttribute("data-project") === project.value;
    about.toggleAttribute("hidden", !isChosen);
    if (isChosen) taskChoice.hidden = !about.hasAttribute("data-has-tasks");
  }
  if (taskChoice.hidden) return;
  /** @type {{tasks: {project: string, name: string}[]}} */
  const { tasks } = await call("GET", "tasks");
  const own = tasks.filter((known) => known.project === project.value);
  byId("tasks", HTMLElement).replaceChildren(...own.map(({ name }) => element("option", "", name)));
}

project.addEventListener("change", () => showProject().catch(console.warn));
showProject().catch(console.warn);

call("GET", "sessions?limit=1").then(({ sessions }) => {
  byId("welcome", HTMLElement).hidden = sessions.length > 0;
}, console.warn);
