/** The session page: it hands each event to the parts, and keeps the state that they share. */

import { showAccess } from "./access.js";
import { followAddresses } from "./addresses.js";
import { call, isRefusal, sendMessage } from "./api.js";
import { announceChange, setTitle } from "./approval-alerts.js";
import { keepingChanges } from "./changes.js";
import { setUpComposer } from "./composer.js";
import { setUpDialogs } from "./dialogs.js";
import { attempt, byId, tabs } from "./dom.js";
import { follow } from "./events.js";
import { Files } from "./files.js";
import { markPinned, pinFindings } from "./findings.js";
import { History } from "./history.js";
import { noteSeen } from "./new-shares.js";
import { Panel } from "./panel.js";
import { Requests } from "./requests.js";
import { refreshSidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";
import { Undo } from "./undo.js";
import { Uploads } from "./uploads.js";
import { showFile } from "./viewer.js";

const REFRESH_EVERY_MS = 300;
const RETRY_MS = 2000;

const page = byId("session", HTMLElement);
const id = page.dataset.id ?? "";
const path = `sessions/${id}`;
const isOwn = page.classList.contains("own");
const transcript = new Transcript(byId("transcript", HTMLElement), id);
const history = new History(transcript, refreshSoon);
const panel = new Panel(showCall);
const undo = new Undo(transcript, () => {
  history.toEnd();
  byId("scroller", HTMLElement).focus();
});
const requests = new Requests((approval, answer) =>
  attempt(() => call("POST", `${path}/approvals/${approval}`, answer)),
);
const files = new Files(id, isOwn);
const uploads = new Uploads(() => attempt(() => uploads.send(id)));
/** @type {Set<string | undefined>} */
const openTurns = new Set();
let archived = page.dataset.state === "archived";
let refreshTimer = 0;
let isStale = false;

/** @param {import("./events.js").SessionEvent} event */
function track(event) {
  panel.add(event);
  if (event.type === "report") pinFindings(event, id);
  if (event.type === "report_marked") markPinned(event);
  requests.add(event);
  if (event.type === "user_message") openTurns.add(event.turn_id);
  if (event.type === "turn_finished") openTurns.delete(event.turn_id);
  if (event.type === "archived" || event.type === "revived") archived = event.type === "archived";
  const state = archived ? "archived" : requests.waiting ? "waiting" : openTurns.size ? "working" : "idle";
  if (state === page.dataset.state) return;
  page.dataset.state = state;
  if (openTurns.size) undo.disable();
}

/** @param {import("./events.js").SessionEvent} event */
function onEvent(event) {
  // Whose page this is has changed.
  if (event.type === "claimed") return location.reload();
  transcript.add(event);
  track(event);
  if (event.type === "assistant_message" && !event.parent_call_id)
    byId("announcer", HTMLElement).textContent = event.text;
  if (event.type.startsWith("approval_") && isOwn) announceChange();
  if (event.seq === undefined) return;
  requestAnimationFrame(() => transcript.fold());
  refreshSoon();
}

/**
 * @param {string} callId
 * @param {[number, number]} [lines]
 */
function showCall(callId, lines) {
  byId("finding", HTMLDetailsElement).open = false;
  attempt(async () => {
    const card = await history.cardOf(callId);
    if (!card) throw new Error("This session has no such call.");
    await card.reveal(lines);
  });
}

/** One runs at a time, so that a sandbox that does not answer cannot take all of the browser's connections. */
function refreshSoon() {
  isStale = true;
  if (refreshTimer) return;
  refreshTimer = setTimeout(async () => {
    isStale = false;
    await refresh().catch(console.warn);
    refreshTimer = 0;
    if (isStale) refreshSoon();
  }, REFRESH_EVERY_MS);
}

/** Fetches what events do not carry. */
async function refresh() {
  const { session, spent } = await call("GET", `${path}/overview`);
  const title = session.title || "New session";
  const listed = document.querySelector(`#sessions [data-session="${id}"]`);
  const isListedWell =
    listed?.getAttribute("data-state") === session.state && listed?.firstChild?.textContent === title;
  byId("title", HTMLElement).textContent = title;
  setTitle(title);
  panel.showSpent(spent);
  await Promise.all([
    isListedWell || refreshSidebar(),
    isOwn && showAccess(id),
    openTurns.size || files.refresh(),
    isOwn && !openTurns.size && undo.refresh(() => !openTurns.size),
  ]);
}

async function open() {
  const { session, spent, standing } = await call("GET", `${path}/overview`);
  if (page.querySelector("#claim") && !session.owner.id.startsWith("alerts:")) return location.reload();
  await history.open(session.last_seq);
  archived = session.state === "archived";
  panel.showSpent(spent);
  standing.forEach(track);
  setUpDialogs(session, refresh);
  follow(id, session.last_seq, onEvent, (connected) =>
    byId("offline", HTMLElement).toggleAttribute("hidden", connected),
  );
  refreshSoon();
  if (!openTurns.size) history.toLatestAnswer();
  followAddresses({
    showCall,
    showFile: (file) => attempt(() => showFile(file, files, transcript)),
    showEvent: (seq, words) => attempt(() => history.showEvent(seq, words)),
  });
  if (!isOwn) noteSeen(id).catch(console.warn);
  page.dataset.ready = "";
  requestAnimationFrame(() => performance.mark("ready"));
}

function openOrRetry() {
  open().catch((error) => {
    if (isRefusal(error)) return location.reload();
    byId("offline", HTMLElement).hidden = false;
    setTimeout(openOrRetry, RETRY_MS);
  });
}

setUpComposer(`draft-${id}`, async (text, key) => {
  history.toEnd();
  await uploads.send(id);
  await sendMessage(id, text, key);
});
for (const action of ["stop", "revive"]) {
  byId(action, HTMLButtonElement).addEventListener("click", () => attempt(() => call("POST", `${path}/${action}`)));
}
document.getElementById("claim")?.addEventListener("click", () => attempt(() => call("POST", `${path}/claim`)));
byId("archive", HTMLButtonElement).addEventListener("click", () => attempt(() => keepingChanges(`${path}/archive`)));
page.addEventListener("click", ({ target }) => {
  const { undo: callId, step = callId, job, post } = target instanceof HTMLElement ? target.dataset : {};
  if (post && confirm("Post this to the session's chat? Everyone in that channel can read it."))
    attempt(() => call("POST", `${path}/posts`, { seq: Number(post) }));
  if (job) attempt(() => call("POST", `${path}/jobs/${job}/stop`));
  if (step) undo.ask(step, requests.changesOutside);
});
const model = byId("model", HTMLSelectElement);
model.addEventListener("change", () => attempt(() => call("PATCH", path, { model: model.value })));
tabs(byId("panes", HTMLElement), "overview", (pane) => {
  for (const name of ["overview", "browser"]) byId(name, HTMLElement).hidden = name !== pane;
  if (pane === "browser") attempt(() => files.refresh());
});
openOrRetry();
