/** The account page: API tokens, persistent sandboxes, and forms that each name their own call. */

import { call } from "./api.js";
import { copyButton } from "./clipboard.js";
import { attempt, button, byId, element } from "./dom.js";
import { ago, moment } from "./format.js";

for (const form of document.forms) {
  const { method, path } = form.dataset;
  if (!method || !path) continue;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(async () => {
      await call(method, path, Object.fromEntries(new FormData(form)));
      location.reload();
    });
  });
}

async function showTokens() {
  /** @type {{tokens: {id: string, name: string, expires_at: string, last_used_at: string | null, mcp_only: boolean}[]}} */
  const { tokens } = await call("GET", "tokens");
  const rows = tokens.map(({ id, name, expires_at, last_used_at, mcp_only }) => {
    const life = Date.parse(expires_at) < Date.now() ? "Expired" : `Expires ${moment(expires_at)}`;
    const revoke = button("", "Revoke", () => attempt(() => call("DELETE", `tokens/${id}`).then(showTokens)));
    revoke.ariaLabel = `Revoke ${name}`;
    const facts = `${mcp_only ? "MCP only · " : ""}${life} · ${last_used_at ? `used ${ago(last_used_at)}` : "never used"}`;
    return element("li", "", element("b", "", name), element("span", "", facts), revoke);
  });
  byId("tokens", HTMLElement).replaceChildren(...rows);
}

async function showTasks() {
  /** @type {{tasks: {project: string, name: string, last_used_at: string}[]}} */
  const { tasks } = await call("GET", "tasks");
  const rows = tasks.map(({ project, name, last_used_at }) => {
    const destroy = button("danger", "Destroy", () => {
      if (!confirm(`Destroy “${name}”, with all that is installed and saved in it? Its sessions stay.`)) return;
      attempt(() => call("DELETE", `tasks/${project}/${encodeURIComponent(name)}`).then(showTasks));
    });
    destroy.ariaLabel = `Destroy ${name}`;
    return element(
      "li",
      "",
      element("b", "", name),
      element("span", "", `${project} · used ${ago(last_used_at)}`),
      destroy,
    );
  });
  const section = byId("tasks", HTMLElement);
  section.hidden = rows.length === 0;
  section.lastElementChild?.replaceChildren(...rows);
}

const [maker, fresh] = [byId("make-token", HTMLFormElement), byId("new-token", HTMLElement)];
const lines = /** @type {HTMLElement} */ (fresh.querySelector("pre"));
lines.after(copyButton("token", () => lines.textContent ?? ""));
maker.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(async () => {
    const { use, ...wanted } = Object.fromEntries(new FormData(maker));
    const { token, mcp_only } = await call("POST", "tokens", { ...wanted, mcp_only: use === "mcp" });
    const server = { type: "http", url: `${lines.dataset.url}/mcp`, headers: { Authorization: `Bearer ${token}` } };
    lines.textContent = mcp_only
      ? JSON.stringify({ mcpServers: { glovebox: server } }, null, 2)
      : `export GLOVEBOX_URL=${lines.dataset.url}\nexport GLOVEBOX_TOKEN=${token}`;
    fresh.hidden = false;
    maker.reset();
    await showTokens();
  });
});
document.getElementById("link-slack")?.addEventListener("submit", (event) => {
  event.preventDefault();
  attempt(async () => {
    const { code } = await call("POST", "account/slack");
    const box = byId("slack-code", HTMLElement);
    box.querySelector(".code")?.replaceChildren(
      element("pre", "", code),
      copyButton("code", () => code),
    );
    box.hidden = false;
  });
});
attempt(showTokens);
attempt(showTasks);
