/** The administrators' page. */

import { apiUrl, call } from "./api.js";
import { attempt, button, byId, element } from "./dom.js";
import { ago, moment, spending } from "./format.js";

/**
 * @typedef {{id: string, name: string, login: string, disabled: boolean, spent: {tokens: number, cost: number}}} User
 * @typedef {{owner: {id: string, name: string}, project: string, state: string, last_used_at: string, session_id: string}} Sandbox
 * @typedef {{at: string, actor: string | null, action: string, session_id: string | null, detail: Record<string, unknown>}} AuditRecord
 */

const [filter, older] = [byId("filter", HTMLFormElement), byId("older-records", HTMLElement)];
const people = /** @type {HTMLSelectElement} */ (filter.elements.namedItem("user_id"));
let next = "";

/** @param {...(Node | string)} cells */
function row(...cells) {
  return element("tr", "", ...cells.map((cell) => element("td", "", cell)));
}

/** @param {string | null} text */
function code(text) {
  return element("code", "", text ?? "");
}

/** @param {User} user */
function access({ id, name, disabled }) {
  if (id === byId("admin", HTMLElement).dataset.user) return "You";
  if (id.startsWith("alerts:")) return "An alert source";
  const change = () =>
    call("PATCH", `admin/users/${id}`, { disabled: !disabled })
      .then(showUsers)
      .then(() => showAudit());
  const made = button("", disabled ? "Enable" : "Disable", () => attempt(change));
  made.ariaLabel = `${made.textContent} ${name}`;
  return made;
}

async function showUsers() {
  /** @type {[{users: User[]}, {sandboxes: Sandbox[]}]} */
  const [{ users }, { sandboxes }] = await Promise.all([call("GET", "admin/users"), call("GET", "admin/sandboxes")]);
  const count = (/** @type {User} */ user) => String(sandboxes.filter(({ owner }) => owner.id === user.id).length);
  byId("users", HTMLElement).replaceChildren(
    ...users.map((user) =>
      row(
        `${user.name}${user.disabled ? " (disabled)" : ""}`,
        user.login,
        spending(user.spent),
        count(user),
        access(user),
      ),
    ),
  );
  const live = sandboxes.map((one) =>
    row(one.owner.name, one.project, one.state, ago(one.last_used_at), code(one.session_id)),
  );
  byId("sandboxes", HTMLElement).replaceChildren(...(live.length ? live : [row("None just now.")]));
  if (people.length === 1) people.append(...users.map(({ id, name }) => new Option(name, id)));
}

async function showMarks() {
  /** @type {{models: {model: string, marked: number, right: number}[]}} */
  const { models } = await call("GET", "admin/marks");
  const rows = models.map(({ model, marked, right }) =>
    row(model || "Not recorded", String(marked), String(right), `${Math.round((100 * right) / marked)}%`),
  );
  byId("marks", HTMLElement).replaceChildren(...(rows.length ? rows : [row("None yet.")]));
}

/** @param {AuditRecord["detail"]} detail */
function summary(detail) {
  const telling = Object.entries(detail).filter(
    ([key, value]) => value !== null && !["call_id", "tool", "audience"].includes(key),
  );
  return telling
    .map(([key, value]) => {
      const person = key === "user_id" && [...people.options].find((option) => option.value === value);
      return person ? person.text : key === "command" ? value : `${key}: ${value}`;
    })
    .join("\n");
}

/** @param {string} [after] */
async function showAudit(after) {
  const query = new URLSearchParams([...new FormData(filter)].map(([key, value]) => [key, String(value)]));
  byId("export", HTMLAnchorElement).href = apiUrl(`admin/audit/export?${query}`).href;
  /** @type {{records: AuditRecord[], next: number | null}} */
  const page = await call("GET", `admin/audit?${query}&limit=50${after ? `&after=${after}` : ""}`);
  const rows = page.records.map(({ at, actor, action, detail, session_id }) =>
    row(moment(at), actor ?? "", action.replaceAll("_", " "), code(summary(detail)), code(session_id)),
  );
  byId("audit", HTMLElement)[after ? "append" : "replaceChildren"](...rows);
  next = String(page.next ?? "");
  older.hidden = !next;
}

filter.addEventListener("change", () => attempt(() => showAudit()));
older.addEventListener("click", () => attempt(() => showAudit(next)));
attempt(() => Promise.all([showMarks(), showUsers().then(() => showAudit())]));
