/** A session's events, with no gap and no duplicate however often the socket drops. */

import { apiUrl, call, isRefusal } from "./api.js";

/**
 * @typedef {{path: string, kind: "added" | "changed" | "deleted", diff?: string}} Change
 * @typedef {{files: Change[], truncated: boolean}} Changes
 * @typedef {{type: "tool_started", call_id: string, tool: string, input: any, actor?: string}} ToolStarted
 * @typedef {{type: "tool_finished", call_id: string, output: string, is_error: boolean, exit_code?: number,
 *   duration_ms?: number, undoable?: boolean, changes?: Changes, display?: string,
 *   has_full_output?: boolean}} ToolFinished
 * @typedef {{claim: string, quote: string, call_id: string, line: number, last_line: number, command: string}} Evidence
 * @typedef {{type: "report", cause: string | null, evidence: Evidence[], ruled_out: string[], not_checked: string[],
 *   fix: string | null, onset: string | null, first_failing: string | null, mechanism: string | null,
 *   kind: "change" | "outside" | "unknown" | null, ruled_out_evidence: Evidence[]}} Report
 * @typedef {{input_tokens: number, output_tokens: number, cost?: number}} Usage
 * @typedef {{type: "text_delta" | "output_delta", item_id: string, offset: number, text: string,
 *   draft?: {reset: boolean, settled: string, open: string}}} Delta
 * @typedef {{kind: "request", method: string, url: string, headers: string[], body: string, body_size: number,
 *   body_is_cut: boolean, identity: string, sensitive?: boolean} | {kind: "command", reason: string}
 *   | {kind: "connection", destination: string, reason: string}} Subject
 * @typedef {{changes_id: string, count: number, remarks: string[], failure?: string}} Restored
 * @typedef {{type: "approval_requested", approval_id: string, call_id: string, command: string, expires_at: string, summary?: string,
 *   detail?: string, scope?: string, approvers?: string, second?: boolean} & Subject} ApprovalRequested
 * @typedef {{type: "request", request_id: string, call_id: string, method: string, url: string, identity: string,
 *   write: boolean, sent: boolean, sensitive?: boolean, opaque?: boolean, proposed?: boolean, summary?: string}} OutsideRequest
 * @typedef {{type: "alert", change: string, title: string, severity?: string, left_out: number,
 *   alerts: {firing: boolean, fields: Record<string, string>}[],
 *   earlier?: {session_id: string, began_at: string, cause?: string}}} AlertUpdate
 * @typedef {{seq?: number, at: string, actor?: string, turn_id?: string, parent_call_id?: string, via?: string} & (
 *   | ToolStarted | ToolFinished | Delta | ApprovalRequested | OutsideRequest | Report | AlertUpdate
 *   | {type: "alert_queued", cause: string}
 *   | {type: "posted", posted_seq: number}
 *   | {type: "job_started", job_id: string, call_id: string, command: string, credentials: boolean}
 *   | {type: "job_finished", job_id: string, output: string, is_error: boolean}
 *   | {type: "todo", items: {text: string, status: string}[]}
 *   | {type: "approval_resolved", approval_id: string, call_id: string}
 *   | {type: "request_answered", request_id: string, status?: number, outcome?: string}
 *   | {type: "attachment_failed", name: string, cause: string}
 *   | {type: "user_message" | "thinking", text: string}
 *   | {type: "report_marked", report_seq: number, right: boolean, cause?: string}
 *   | {type: "assistant_message", item_id: string, text: string, html: string}
 *   | {type: "model_retry", item_id: string, cause: string, wait_ms: number}
 *   | {type: "turn_finished", reason: string, detail?: string, usage?: Usage}
 *   | {type: "sandbox_created", sources: {name: string, revision: string}[], warnings: string[], left_out?: string[],
 *       restored?: Restored}
 *   | {type: "sandbox_resumed", task: string}
 *   | {type: "sandbox_removed", cause: string, kept_changes?: number}
 *   | {type: "sandbox_state", state: string, progress?: string}
 *   | {type: "undone", call_id: string, undo_id?: string, reverted?: Changes}
 *   | {type: "attachment_added", name: string, size: number, image?: string, masked?: boolean}
 *   | {type: "file_saved", file_id: string, path: string, size: number, image?: string}
 *   | {type: "file_not_saved", path: string, cause: string}
 *   | {type: "shared" | "unshared", name: string}
 *   | {type: "copied_from", session_id: string, title: string, owner: string}
 *   | {type: "copied_to", session_id: string}
 *   | {type: "archived" | "claimed" | "heartbeat" | "compacted" | "revived" | "sandbox_rolled_back" | "unreadable"}
 * )} SessionEvent
 */

const LONGEST_WAIT_MS = 5000;
const LONGEST_SILENCE_MS = 25_000;

/**
 * @param {string} sessionId
 * @param {number} cursor The last event that the page has.
 * @param {(event: SessionEvent) => void} onEvent
 * @param {(connected: boolean) => void} onConnection
 */
export function follow(sessionId, cursor, onEvent, onConnection) {
  let failures = 0;

  function connect() {
    const url = apiUrl(`sessions/${sessionId}/stream?html=true&after=${cursor}`);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = new WebSocket(url);
    // A frozen server leaves its sockets open, and a page cannot see pings.
    let silence = 0;
    const expectMore = () => {
      clearTimeout(silence);
      silence = setTimeout(() => {
        socket.onmessage = socket.onclose = null;
        socket.close();
        connect();
      }, LONGEST_SILENCE_MS);
    };
    expectMore();
    socket.onopen = () => onConnection(true);
    socket.onmessage = (message) => {
      /** @type {SessionEvent} */
      const event = JSON.parse(message.data);
      cursor = event.seq ?? cursor;
      failures = 0;
      expectMore();
      if (event.type !== "heartbeat") onEvent(event);
    };
    socket.onclose = async () => {
      clearTimeout(silence);
      if (failures > 0) onConnection(false);
      // A socket does not say why it closed. The page knows what to show a stranger.
      const refusal = await call("GET", `sessions/${sessionId}`).catch((error) => error);
      if (isRefusal(refusal) && !("leaving" in document.body.dataset)) location.reload();
      else setTimeout(connect, Math.min(LONGEST_WAIT_MS, 200 * 2 ** failures++) * (0.5 + Math.random() / 2));
    };
  }
  connect();
}
