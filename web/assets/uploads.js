/** Files that are picked, dropped or pasted. */

import { ApiError, apiUrl, call, UNREACHABLE } from "./api.js";
import { attempt, button, byId, element } from "./dom.js";
import { size } from "./format.js";

/** @typedef {{content: Promise<Blob>, name: string, row: HTMLElement, bar: HTMLProgressElement, request?: XMLHttpRequest}} Upload */

/** A larger file is copied only if it was written a short while ago. */
const ALWAYS_COPIED = 64 << 20;
const RECENT_MS = 60 * 60_000;
const MOST_READS = 20;

/**
 * A browser refuses a file that has changed since it was chosen, so a log must be copied at once.
 * @param {File} file
 * @param {Promise<FileSystemHandle | null>} [handle] Of a dropped file, which can be asked for anew.
 * @returns {Promise<Blob>} The file itself, if it is not copied.
 */
async function copyOf(file, handle) {
  if (file.size > ALWAYS_COPIED && Date.now() - file.lastModified > RECENT_MS) return file;
  for (let [reads, latest] = [0, file]; reads < MOST_READS; reads++) {
    const copy = await new Response(latest.stream()).blob().catch(() => undefined);
    const source = copy ? null : await handle;
    if (!source) return copy ?? file;
    latest = await /** @type {FileSystemFileHandle} */ (source).getFile().catch(() => file);
  }
  return file;
}

/** @param {Blob} content */
function isReadable(content) {
  return content
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => true,
      () => false,
    );
}

export class Uploads {
  /** @type {Upload[]} */
  #queue = [];
  #sending = Promise.resolve();
  #list = byId("uploads", HTMLElement);

  /** @param {() => void} [onAdded] */
  constructor(onAdded) {
    this.onAdded = onAdded;
    const picker = byId("files", HTMLInputElement);
    const isOffered = (/** @type {DragEvent} */ event) =>
      event.dataTransfer?.types.includes("Files") && picker.checkVisibility();
    picker.addEventListener("change", () => {
      this.#add([...(picker.files ?? [])]);
      picker.value = "";
    });
    document.addEventListener("dragover", (event) => {
      if (!isOffered(event)) return;
      event.preventDefault();
      document.body.dataset.dropping = `Drop files to attach them, of up to ${size(this.#limit)} each`;
    });
    document.addEventListener(
      "dragleave",
      ({ relatedTarget }) => relatedTarget || delete document.body.dataset.dropping,
    );
    document.addEventListener("drop", (event) => {
      delete document.body.dataset.dropping;
      if (!isOffered(event)) return;
      event.preventDefault();
      const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
      const hasFolder = items.some((item) => item.webkitGetAsEntry()?.isDirectory);
      // Only some browsers have it.
      const handleOf = (/** @type {any} */ item) => item.getAsFileSystemHandle?.().catch(() => null);
      if (hasFolder) refuse("A folder cannot be attached. Pack it as a tar or zip file.");
      else this.#add([...(event.dataTransfer?.files ?? [])], items.map(handleOf));
    });
    byId("text", HTMLElement).addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData ?? new DataTransfer();
      // A spreadsheet offers its cells as a picture too.
      if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
      event.preventDefault();
      this.#add([...files]);
    });
    window.addEventListener("beforeunload", (event) => this.#queue.length && event.preventDefault());
  }

  get #limit() {
    return Number(this.#list.dataset.limit);
  }

  /**
   * @param {File[]} files
   * @param {Promise<FileSystemHandle | null>[]} [handles]
   */
  #add(files, handles = []) {
    const tooLarge = files.filter((file) => file.size > this.#limit);
    for (const file of files.filter((file) => !tooLarge.includes(file))) {
      const [name, content] = [file.name, copyOf(file, handles[files.indexOf(file)])];
      const bar = Object.assign(element("progress", ""), { max: 1, value: 0, ariaLabel: `Upload of ${name}` });
      /** @type {Upload} */
      const upload = {
        content,
        name,
        bar,
        row: element("li", "", element("span", "name", name), size(file.size), bar),
      };
      const cancel = button("quiet", "✕", () => this.#drop(upload));
      cancel.ariaLabel = `Do not attach ${name}`;
      upload.row.append(cancel);
      this.#list.append(upload.row);
      this.#queue.push(upload);
    }
    this.onAdded?.();
    if (tooLarge.length)
      refuse(`${tooLarge.map(({ name }) => name).join(", ")}: a file may have at most ${size(this.#limit)}.`);
  }

  /** @param {Upload} upload */
  #drop(upload) {
    upload.request?.abort();
    upload.row.remove();
    this.#queue = this.#queue.filter((other) => other !== upload);
  }

  /**
   * Ends when all have arrived. One that fails stays in the list, if another try can help.
   * @param {string} sessionId
   */
  send(sessionId) {
    const all = async () => {
      for (let upload = this.#queue[0]; upload; upload = this.#queue[0]) {
        /** @type {{attachments: {name: string}[]}} */
        const { attachments } = await call("GET", `sessions/${sessionId}/files`);
        upload.name = unused(upload.name, new Set(attachments.map(({ name }) => name)));
        const content = await upload.content;
        try {
          if (this.#queue.includes(upload)) await put(sessionId, upload, content);
        } catch (error) {
          if (await isReadable(content)) throw error;
          this.#drop(upload);
          throw new Error(
            `${upload.name} changed before the browser could read it. Drop it on the page again, or attach a copy of it.`,
          );
        }
        this.#drop(upload);
      }
    };
    this.#sending = this.#sending.then(all, all);
    return this.#sending;
  }
}

/**
 * Logs from two places often share a name, and the second would replace the first.
 * @param {string} name
 * @param {Set<string>} taken
 */
function unused(name, taken) {
  let candidate = name;
  for (let number = 2; taken.has(candidate); number++) candidate = name.replace(/^\.?[^.]*/, `$&-${number}`);
  return candidate;
}

/** @param {string} why */
function refuse(why) {
  attempt(() => Promise.reject(new Error(why)));
}

/**
 * `fetch` reports no progress of an upload.
 * @param {string} sessionId
 * @param {Upload} upload
 * @param {Blob} content
 */
function put(sessionId, upload, content) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    const fail = (/** @type {string} */ why) =>
      reject(new ApiError(request.status, `The upload of ${upload.name} failed: ${why}`));
    upload.request = request;
    request.open("PUT", apiUrl(`sessions/${sessionId}/attachments/${encodeURIComponent(upload.name)}`));
    request.upload.onprogress = ({ loaded, total }) => upload.bar.setAttribute("value", String(loaded / (total || 1)));
    request.onload = () =>
      request.status < 300 ? resolve(null) : fail(request.response?.detail ?? `status ${request.status}`);
    request.onerror = () => fail(UNREACHABLE);
    request.onabort = resolve;
    request.send(content);
  });
}
