/** Where the session stands: its plan, jobs and cost. On a narrow screen, one line sums that up. */

import { stopJobButton } from "./card.js";
import { button, byId, element } from "./dom.js";
import { spending } from "./format.js";

/**
 * @param {string} id
 * @param {(Node | string)[]} content
 * @param {string} [heading]
 */
function fill(id, content, heading) {
  const section = byId(id, HTMLElement);
  section.hidden = content.length === 0;
  section.lastElementChild?.replaceChildren(...content);
  if (heading) section.firstElementChild?.replaceChildren(heading);
}

export class Panel {
  /** @type {Map<string, HTMLElement>} */
  #jobs = new Map();
  #glance = { plan: "", jobs: "", spent: "" };

  /** @param {(jobId: string) => void} showJob */
  constructor(showJob) {
    this.showJob = showJob;
  }

  /** @param {import("./events.js").SessionEvent} event */
  add(event) {
    switch (event.type) {
      case "todo": {
        const plan = `Plan: ${event.items.filter(({ status }) => status === "done").length} of ${event.items.length} done`;
        fill(
          "todo",
          event.items.map(({ text, status }) => element("li", status, text)),
          plan,
        );
        return this.#sumUp({ plan: event.items.length ? plan : "" });
      }
      case "job_started": {
        const command = button("quiet command", event.command, () => this.showJob(event.job_id));
        this.#jobs.set(event.job_id, element("li", "", command, stopJobButton(event.job_id)));
        return this.#showJobs();
      }
      case "job_finished":
        this.#jobs.delete(event.job_id);
        return this.#showJobs();
      case "sandbox_state":
        return showSandbox(event.state, event.progress);
    }
  }

  /** @param {{tokens: number, cost: number}} spent */
  showSpent(spent) {
    byId("spent", HTMLElement).textContent = spending(spent);
    this.#sumUp({ spent: spent.tokens ? spending(spent) : "" });
  }

  #showJobs() {
    const count = this.#jobs.size;
    fill("jobs", [...this.#jobs.values()]);
    this.#sumUp({ jobs: count ? `${count} ${count === 1 ? "job" : "jobs"}` : "" });
  }

  /** @param {Record<string, string>} change */
  #sumUp(change) {
    const facts = Object.values(Object.assign(this.#glance, change)).filter(Boolean);
    byId("glance", HTMLElement).textContent = ["Details and files", ...facts].join(" · ");
  }
}

/**
 * @param {string} state
 * @param {string | undefined} progress
 */
function showSandbox(state, progress) {
  const [chip, log] = [byId("sandbox", HTMLElement), byId("progress", HTMLElement)];
  chip.dataset.state = byId("sandbox-fact", HTMLElement).textContent = state;
  chip.textContent = state === "none" ? "No sandbox" : `Sandbox ${state}`;
  log.hidden = !progress;
  log.textContent = progress ?? "";
  log.scrollTop = log.scrollHeight;
}
