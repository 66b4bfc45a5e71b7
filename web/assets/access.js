/** What the session's commands can reach and as whom, and the credentials that are still missing. */

import { call, root } from "./api.js";
import { attempt, byId, element } from "./dom.js";

/**
 * @typedef {{env: string, login: string | null, personal: string | null, standing: string, mode: string,
 *   hosts: string[], writes: "ask" | "allow" | "deny" | null}} Credential
 */

const WRITES = {
  ask: "writes wait for your approval",
  allow: "writes are logged, not held",
  deny: "writes are denied",
};
let shown = "";

/** @param {string} sessionId */
export async function showAccess(sessionId) {
  /** @type {{credentials: Credential[], network: string[], open_network: string | null}} */
  const { credentials, network, open_network } = await call("GET", `sessions/${sessionId}/access`);
  // Drawing again would wipe a token that is half pasted.
  if (shown === JSON.stringify(credentials)) return;
  shown = JSON.stringify(credentials);

  const missing = credentials.filter(({ standing }) => standing !== "ready");
  const distinct = new Map(missing.map((credential) => [credential.login ?? `:${credential.personal}`, credential]));
  byId("missing", HTMLElement).replaceChildren(
    ...[...distinct.values()].map((credential) => request(credential, sessionId)),
  );

  const guarded = new Set(credentials.flatMap(({ mode, hosts }) => (mode === "sealed" ? hosts : [])));
  const plain = network.filter((host) => !guarded.has(host) && !guarded.has(`http://${host}`));
  const lines = credentials.map(({ env, hosts, writes }) =>
    writes
      ? `${env} is sealed for ${hosts.join(", ")}: ${WRITES[writes]}.`
      : `${env} is given to each command, which can use it without asking you.`,
  );
  if (plain.length) lines.push(`Plain TCP to ${plain.join(", ")} needs no approval.`);
  if (open_network) lines.push(`Commands can connect to ${open_network}.`);
  const unheld =
    plain.length > 0 ||
    open_network !== null ||
    credentials.some(({ writes }) => writes === null || writes === "allow");
  const panel = byId("access", HTMLElement);
  panel.hidden = lines.length === 0;
  panel.firstElementChild?.replaceChildren(
    unheld ? "Some changes to your systems go out unasked" : "No write with your credentials leaves without approval",
  );
  panel.lastElementChild?.replaceChildren(...lines.map((line) => element("li", "", line)));
}

/**
 * @param {Credential} credential
 * @param {string} sessionId
 */
function request({ env, login, personal, standing }, sessionId) {
  const form = element("form", "hint warning", element("span", "", `Commands run without ${env} for now.`));
  if (standing === "unavailable") form.append(`${login} cannot be reached.`);
  else if (login) {
    const link = element("a", "button", `Sign in with ${login}`);
    link.href = new URL(`login/${login}?next=/sessions/${sessionId}`, root).href;
    form.append(link);
  } else if (personal) {
    const input = Object.assign(element("input", ""), { type: "password", autocomplete: "off", required: true });
    input.placeholder = input.ariaLabel = `Paste your ${personal}`;
    form.append(input, element("button", "", "Save"));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      attempt(async () => {
        await call("PUT", `account/personal/${encodeURIComponent(personal)}`, { token: input.value });
        await showAccess(sessionId);
      });
    });
  }
  return form;
}
