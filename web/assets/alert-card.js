/** What an alert source has said, in the transcript. None of its text becomes a link. */

import { sessionUrl } from "./api.js";
import { element, link } from "./dom.js";
import { moment } from "./format.js";

/** @type {Record<string, string>} */
const CHANGES = {
  fired: "Alert fired",
  news: "News in the group",
  partly_resolved: "Partly resolved",
  resolved: "Resolved",
  fired_again: "Firing again",
};

/** @param {import("./events.js").AlertUpdate["alerts"][0]} alert */
function fieldsOf({ firing, fields }) {
  const pairs = [...(firing ? [] : [["state", "resolved"]]), ...Object.entries(fields)];
  return element("dl", "", ...pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
}

/** @param {import("./events.js").AlertUpdate & {at: string}} event */
export function alertCard({ change, title, severity, alerts, left_out, earlier, at }) {
  const count = alerts.length + left_out;
  const details = element(
    "details",
    "",
    element("summary", "", count === 1 ? "Details" : `Details of ${count} alerts`),
    ...alerts.map(fieldsOf),
    left_out ? element("p", "", `${left_out} more are not shown.`) : "",
  );
  const heading = [CHANGES[change] ?? change, severity, moment(at)].filter(Boolean).join(" · ");
  const card = element("section", "alert-card", element("h2", "", heading), element("p", "name", title));
  if (earlier) {
    const cause = earlier.cause ? ` Its confirmed cause: ${earlier.cause}` : "";
    const episode = link(sessionUrl(earlier.session_id), `on ${moment(earlier.began_at)}`);
    card.append(element("p", "earlier", "It also fired ", episode, ".", cause));
  }
  card.dataset.change = change;
  card.append(details);
  return card;
}
