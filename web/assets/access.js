/** What the session's commands can reach and as whom, and the credentials that are still missing. */

import { call, root } from "./api.js";
import { attempt, byId, element } from "./dom.js";

/**
 * @typedef {{env: string, login: string | null, personal: string | null, standing: string, mode: string,
 *   hosts: string[], writes: Writes, service: string | null}} Credential
 * @typedef {{name: string, kind: string, writes: NonNullable<Writes>, approvers: string | null}} Service
 * @typedef {"ask" | "allow" | "deny" | null} Writes Null where the backend has no gate.
 * @typedef {{credentials: Credential[], services: Service[], network: string[], open_network: string | null, writes: Writes,
 *   pass_through: string[], allowed_connections: string[]}} Access
 */

const WRITES = {
  ask: "writes wait for your approval",
  allow: "writes are logged, not held",
  deny: "writes are denied",
};
let shown = "";

/** @param {string} sessionId */
export async function showAccess(sessionId) {
  /** @type {Access} */
  const access = await call("GET", `sessions/${sessionId}/access`);
  const { heading, lines } = describe(access);
  const panel = byId("access", HTMLElement);
  panel.hidden = lines.length === 0;
  panel.firstElementChild?.replaceChildren(heading);
  panel.lastElementChild?.replaceChildren(...lines.map((line) => element("li", "", line)));

  const { credentials } = access;
  // Drawing again would wipe a token that is half pasted.
  if (shown === JSON.stringify(credentials)) return;
  shown = JSON.stringify(credentials);

  const missing = credentials.filter(({ standing }) => standing !== "ready");
  const distinct = new Map(missing.map((credential) => [credential.login ?? `:${credential.personal}`, credential]));
  byId("missing", HTMLElement).replaceChildren(
    ...[...distinct.values()].map((credential) => request(credential, sessionId)),
  );
}

/** @param {Access} access */
function describe({ credentials, services, network, open_network, writes, pass_through, allowed_connections }) {
  const ofServices = services.map(({ name, kind, writes: own, approvers }) => {
    const second = approvers && own === "ask" ? `, and for a second person from ${approvers}` : "";
    return `On the service ${name} (${kind}), reads pass and ${WRITES[own]}${second}.`;
  });
  const ofCredentials = credentials
    .filter(({ service }) => !service)
    .map(({ env, mode, hosts, writes: own }) => {
      const place = mode === "sealed" ? `is sealed for ${hosts.join(", ")}` : "is given to each command";
      return `${env} ${place}${own && own !== writes ? `, and on its hosts ${WRITES[own]}` : ""}.`;
    });
  const lines = [...ofServices, ...ofCredentials];
  const gated = writes ? network.filter((host) => !pass_through.includes(host)) : [];
  const unseen = open_network ?? (writes ? pass_through : network).join(", ");
  if (writes && gated.length)
    lines.push(
      `On the way to ${gated.join(", ")}, reads pass and ${WRITES[writes]}.`,
      "A read of secrets counts as a write. A connection that is not HTTP counts as one the first time.",
    );
  if (unseen) lines.push(`Commands can send anything to ${unseen}, unasked and unrecorded.`);
  const allowed = allowed_connections.join(", ");
  if (allowed) lines.push(`You have allowed connections to ${allowed}. What is sent on them is not read or held.`);
  const isUnheld =
    unseen || allowed || [writes, ...[...credentials, ...services].map((each) => each.writes)].includes("allow");
  const promise = writes ? "No write leaves without your approval" : "Commands reach no network";
  return { heading: isUnheld ? "Some changes to your systems go out unasked" : promise, lines };
}

/**
 * @param {Credential} credential
 * @param {string} sessionId
 */
function request({ env, service, login, personal, standing }, sessionId) {
  const lack = service ? `The service ${service} needs your credential.` : `Commands run without ${env} for now.`;
  const form = element("form", "hint warning", element("span", "", lack));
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
