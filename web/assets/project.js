/** A project's page: each part, whether it works for this user, and what to do if not. */

import { call } from "./api.js";
import { attempt, byId, element } from "./dom.js";
import { count } from "./format.js";
import { withCode } from "./prose.js";

/** @typedef {{name: string, works: boolean, detail: string, remedy: string | null}} Status */

const LISTS = ["sources", "services", "runbooks", "alert_sources"];
const verdict = byId("verdict", HTMLElement);

/** @param {Status} status */
function row({ name, works, detail, remedy }) {
  const found = element("p", "", ...withCode(detail.replace(/^it(s?) /, "It$1 ")));
  const advice = remedy ? [element("p", "remedy", element("b", "", "To mend it: "), ...withCode(`${remedy}.`))] : [];
  const badge = element("span", `badge ${works ? "works" : "failed"}`, works ? "works" : "needs attention");
  return element("li", "", element("h3", "", name), badge, element("div", "", found, ...advice));
}

async function check() {
  verdict.textContent = "Trying each part…";
  /** @type {Record<string, Status[]>} */
  const project = await call("GET", `projects/${byId("project", HTMLElement).dataset.name}`).finally(() =>
    verdict.replaceChildren(),
  );
  for (const name of LISTS) {
    const list = byId(name, HTMLElement);
    list.replaceChildren(
      ...(project[name].length
        ? project[name].map(row)
        : [element("li", "empty", element("p", "", ...withCode(list.dataset.empty ?? "")))]),
    );
  }
  const failing = LISTS.flatMap((name) => project[name]).filter(({ works }) => !works).length;
  verdict.textContent = failing
    ? `${count(failing, "part")} ${failing === 1 ? "needs" : "need"} attention.`
    : "All of these work for you.";
}

byId("again", HTMLElement).addEventListener("click", () => attempt(check));
attempt(check);
