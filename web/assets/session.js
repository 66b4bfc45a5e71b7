/** The session page: its stream, its state and its buttons. */

import { showAccess } from "./access.js";
import { call, root } from "./api.js";
import { attempt, setUpComposer } from "./composer.js";
import { byId, follower } from "./dom.js";
import { follow } from "./events.js";
import { Requests } from "./requests.js";
import { Transcript } from "./transcript.js";

const page = byId("session", HTMLElement);
const id = page.dataset.id ?? "";
const path = `sessions/${id}`;
const transcript = new Transcript(byId("transcript", HTMLElement), new URL(`api/v1/${path}/outputs/`, root));
const requests = new Requests((approval, allow) =>
  attempt(() => call("POST", `${path}/approvals/${approval}`, { allow })),
);
const link = document.querySelector(`#sidebar [data-session="${id}"]`);
let archived = false;
let refreshTimer = 0;

/** @param {import("./events.js").SessionEvent} event */
function onEvent(event) {
  transcript.add(event);
  requests.add(event);
  if (event.type === "sandbox_state") showSandbox(event.state, event.progress);
  if (event.type === "archived" || event.type === "revived") archived = event.type === "archived";
  if (event.seq === undefined) return;
  page.dataset.state = archived ? "archived" : requests.waiting ? "waiting" : transcript.working ? "working" : "idle";
  showTitle();
  link?.setAttribute("data-state", page.dataset.state);
  link?.querySelector(".state")?.replaceChildren(page.dataset.state);
  if (transcript.working) for (const button of undoButtons(":enabled")) button.disabled = true;
  // One refresh after a burst of events, such as the backlog.
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(() => refresh().catch(console.warn), 100);
}

/**
 * @param {string} state
 * @param {string | undefined} progress
 */
function showSandbox(state, progress) {
  const chip = byId("sandbox", HTMLElement);
  chip.dataset.state = state;
  chip.textContent = state === "none" ? "No sandbox" : `Sandbox ${state}`;
  const log = byId("progress", HTMLElement);
  log.hidden = !progress;
  log.textContent = progress ?? "";
  log.scrollTop = log.scrollHeight;
}

function showTitle() {
  document.title = `${requests.waiting ? "Approval needed · " : ""}${byId("title", HTMLElement).textContent} · Glovebox`;
}

/** @param {string} [filter] */
function undoButtons(filter = "") {
  return /** @type {NodeListOf<HTMLButtonElement>} */ (page.querySelectorAll(`[data-undo]${filter}`));
}

/** Fetches what events do not carry: the title, and which checkpoints are still there. */
async function refresh() {
  const { title } = await call("GET", path);
  if (title) {
    for (const place of [byId("title", HTMLElement), link?.querySelector(".name")]) place?.replaceChildren(title);
    showTitle();
  }
  await showAccess(id);
  if (transcript.working) return;
  const undoable = new Set((await call("GET", `${path}/undo`)).call_ids);
  if (transcript.working) return;
  for (const button of undoButtons()) {
    button.disabled = !undoable.has(button.dataset.undo);
    button.textContent = button.disabled ? "Can no longer be undone" : (button.dataset.label ?? "");
  }
}

link?.setAttribute("aria-current", "page");
const scroller = byId("scroller", HTMLElement);
new ResizeObserver(follower(scroller)).observe(transcript.root);
setUpComposer(`draft-${id}`, (text, key) => {
  scroller.scrollTop = scroller.scrollHeight;
  return call("POST", `${path}/messages`, { text }, { "Idempotency-Key": key });
});
for (const action of ["stop", "archive", "revive"]) {
  byId(action, HTMLButtonElement).addEventListener("click", () => attempt(() => call("POST", `${path}/${action}`)));
}
transcript.root.addEventListener("click", ({ target }) => {
  const callId = target instanceof HTMLElement && target.dataset.undo;
  const jobId = target instanceof HTMLElement && target.dataset.job;
  if (jobId) attempt(() => call("POST", `${path}/jobs/${jobId}/stop`));
  if (callId) attempt(() => call("POST", `${path}/undo`, { call_id: callId }));
});
const model = byId("model", HTMLSelectElement);
model.addEventListener("change", () => attempt(() => call("PATCH", path, { model: model.value })));
const picker = byId("files", HTMLInputElement);
picker.addEventListener("change", async () => {
  await attempt(async () => {
    for (const file of picker.files ?? [])
      await call("PUT", `${path}/attachments/${encodeURIComponent(file.name)}`, file);
  });
  picker.value = "";
});
follow(id, onEvent, (connected) => {
  byId("offline", HTMLElement).hidden = connected;
});
refresh().catch(console.warn);
