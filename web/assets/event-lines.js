/** The events that are a line or a picture in the transcript. */

import { fileAddress } from "./addresses.js";
import { alertCard } from "./alert-card.js";
import { apiUrl, sessionUrl } from "./api.js";
import { undoButton } from "./card.js";
import { AS_UNDONE, changeList } from "./change-list.js";
import { element, link } from "./dom.js";
import { size } from "./format.js";

/** @type {Record<string, string>} */
const REMOVALS = {
  archived: "The sandbox was destroyed.",
  reaped: "The idle sandbox has been put away. The next command gets a new one.",
  unattended: "The investigation's sandbox was destroyed. Only /workspace/out is kept.",
  lost: "The sandbox is gone, with its files. The next command gets a new one.",
};

/**
 * @param {string} tone
 * @param {...(Node | string)} content
 */
export function line(tone, ...content) {
  return element("p", `note ${tone}`, ...content);
}

/**
 * @param {string} verb
 * @param {string} path
 * @param {URL} url
 * @param {{size: number, image?: string}} facts
 */
function file(verb, path, url, facts) {
  const caption = line("", `${verb} `, link(fileAddress(path), path), ` (${size(facts.size)})`);
  if (!facts.image) return caption;
  const picture = Object.assign(element("img", ""), { loading: "lazy", alt: path, src: url.href });
  // It has been replaced, or only began as a picture does.
  picture.addEventListener("error", () => picture.parentElement?.remove());
  return element("figure", "", link(fileAddress(path), picture), caption);
}

/**
 * @param {import("./events.js").Restored} restored
 * @param {string} sessionId
 */
function restored({ changes_id, count, remarks, failure }, sessionId) {
  const download = link(apiUrl(`sessions/${sessionId}/changes/${changes_id}`), "download them");
  const outcome = failure
    ? line("warning", `The changes under /workspace are not all back (${failure}). The owner can `, download, ".")
    : line("", `${count} ${count === 1 ? "change under /workspace is" : "changes under /workspace are"} back.`);
  return [outcome, ...remarks.map((text) => line("", text))];
}

/**
 * @param {import("./events.js").SessionEvent} event
 * @param {string} sessionId
 * @param {(callId: string) => string | undefined} subjectOf
 * @returns {HTMLElement[]}
 */
export function linesOf(event, sessionId, subjectOf) {
  switch (event.type) {
    case "sandbox_created": {
      const sources = event.sources.map(({ name, revision }) => `${name} (${revision})`).join(", ");
      return [
        line("routine", sources ? `New sandbox with ${sources}` : "New sandbox"),
        ...(event.restored ? restored(event.restored, sessionId) : []),
        ...event.warnings.map((text) => line("warning", text)),
        ...(event.left_out ?? []).map((text) => line("routine", text)),
      ];
    }
    case "sandbox_resumed":
      return [line("", `Resumed the sandbox of the task “${event.task}”. Steps above can no longer be undone.`)];
    case "sandbox_removed": {
      const when = event.cause === "lost" ? "that were last kept" : "are kept, and";
      const kept = event.kept_changes ? ` The changes under /workspace ${when} will come back.` : "";
      return [line("", REMOVALS[event.cause] ?? "The sandbox is gone.", kept)];
    }
    case "unreadable":
      return [line("warning", "One stored event cannot be read.")];
    case "sandbox_rolled_back":
      return [line("warning", "The sandbox's machine crashed. Its most recent file changes may be gone.")];
    case "undone": {
      const subject = subjectOf(event.call_id) ?? "an earlier step";
      const text = event.call_id.startsWith("undo") ? "The undo was reversed." : `Files are back to before: ${subject}`;
      const { reverted, undo_id } = event;
      const none = reverted?.files.length === 0 ? " No file differed." : "";
      const made = element(
        "div",
        "undo-done",
        line("", text, none, " ", undo_id ? undoButton(undo_id, "Reverse this…") : ""),
      );
      if (reverted?.files.length)
        made.append(Object.assign(changeList(reverted, AS_UNDONE), { open: reverted.files.length <= 10 }));
      return [made];
    }
    case "attachment_added": {
      const url = apiUrl(`sessions/${sessionId}/attachments/${encodeURIComponent(event.name)}`);
      const masked = event.masked ? [line("warning", `${event.name} held a secret, which is now masked in it.`)] : [];
      return [file("Attached", `/workspace/attachments/${event.name}`, url, event), ...masked];
    }
    case "attachment_failed":
      return [
        line("warning", `${event.name} is not in the sandbox: ${event.cause}. Attach it again when there is room.`),
      ];
    case "file_saved":
      return [
        file("Saved", `/workspace/out/${event.path}`, apiUrl(`sessions/${sessionId}/out/${event.file_id}`), event),
      ];
    case "file_not_saved":
      return [line("warning", `/workspace/out/${event.path} is not among the saved files: ${event.cause}.`)];
    case "shared":
      return [line("sharing", `${event.actor} shared the session with ${event.name}.`)];
    case "unshared":
      return [line("sharing", `${event.actor} stopped sharing it with ${event.name}.`)];
    case "copied_from": {
      const original = link(sessionUrl(event.session_id), `${event.owner}'s session`);
      return [
        line("divider", element("span", "", `${event.actor} continues here from `, original, ", in a new sandbox.")),
      ];
    }
    case "copied_to":
      return [line("", `${event.actor} continued in `, link(sessionUrl(event.session_id), "a copy"), ".")];
    case "alert":
      return [alertCard(event)];
    case "alert_queued":
      return [line("warning", `The investigation is queued. ${event.cause}`)];
    case "claimed":
      return [line("divider", element("span", "", `${event.actor} claimed the session. Commands now run as them.`))];
    case "posted":
      return [line("sharing", `${event.actor} posted a part of this to the chat.`)];
    case "compacted":
      return [line("", "Earlier steps were summed up, to fit the model's window.")];
    case "archived":
      return [line("", event.actor === "retention" ? "Archived, after lying idle." : "Archived.")];
    case "revived":
      return [line("", "Revived. The next command gets a sandbox.")];
    default:
      return [];
  }
}
