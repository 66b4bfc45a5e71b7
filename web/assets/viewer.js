/** Shows the file that a link in the conversation names. */

import { callAddress } from "./addresses.js";
import { ApiError, apiUrl, call, UNREACHABLE } from "./api.js";
import { byId, element, link } from "./dom.js";
import { size } from "./format.js";
import { showLines } from "./output.js";
import { framed } from "./prose.js";

const MOST_SHOWN = 1 << 20;
const KEPT = ["out", "attachments"];

/** @param {URL} url Returns at least the start of it. */
async function fetchStart(url) {
  const response = await fetch(url).catch(() => Promise.reject(new ApiError(0, UNREACHABLE)));
  if (!response.ok) throw new ApiError(response.status, (await response.json()).detail);
  const [reader, chunks] = [response.body?.getReader(), /** @type {BlobPart[]} */ ([])];
  for (let length = 0; reader && length <= MOST_SHOWN; ) {
    const { value } = await reader.read();
    if (!value) break;
    chunks.push(value);
    length += value.length;
  }
  await reader?.cancel();
  return new Blob(chunks);
}

/**
 * A model often names a file from the top of its repository.
 * @param {string[]} names
 * @param {import("./files.js").Files} files
 */
async function sourceHolding(names, files) {
  const list = (/** @type {string} */ path) =>
    call("GET", `${files.base}/sandbox/folder?${new URLSearchParams({ path, limit: "20" })}`).catch(() => null);
  for (const { name, kind } of (await list("/workspace"))?.entries ?? [])
    if (kind !== "file" && (await list([name, ...names].join("/")))) return name;
}

/**
 * @param {string} address Absolute or from /workspace, and perhaps with a line, as in `app.py:12` or `app.py#L12`.
 * @param {import("./files.js").Files} files
 * @param {import("./transcript.js").Transcript} transcript
 * @returns {Promise<void>}
 */
export async function showFile(address, files, transcript) {
  /** @type {Record<string, import("./files.js").StoredFile[]>} */
  const stored = await call("GET", `${files.base}/files`);
  const kept = KEPT.flatMap((kind) =>
    stored[kind].map((file) => ({ ...file, kind, path: `/workspace/${kind}/${file.name}` })),
  );
  // A name can end in a time.
  const isName = kept.some((own) => own.path === address);
  const [, name = address, first, last = first] =
    (!isName && address.match(/^(.*?)(?::|#L)(\d+)(?:-L?(\d+)|:\d+)?$/)) || [];
  const names = (name.startsWith("/") ? name : `/workspace/${name}`).split("/").filter((part) => part && part !== ".");
  const path = `/${names.join("/")}`;
  const file = kept.find((own) => own.path === path);
  if (KEPT.some((kind) => path === `/workspace/${kind}`) || kept.some((own) => own.path.startsWith(`${path}/`)))
    return files.showFolder(path);
  if (!file && !files.isOwn)
    throw new Error(`${path} is not among the saved files, and only the session's owner can look into its sandbox.`);

  const query = new URLSearchParams({ path });
  const url = apiUrl(`${files.base}/${file ? `${file.kind}/${encodeURIComponent(file.id)}` : `sandbox/file?${query}`}`);
  let start;
  try {
    start = file?.image ? undefined : await fetchStart(url);
  } catch (error) {
    const isFolder = await call("GET", `${files.base}/sandbox/folder?${query}&limit=1`).then(
      () => !file,
      () => false,
    );
    if (isFolder) return files.showFolder(path);
    const inSource = name.startsWith("/") ? undefined : await sourceHolding(names.slice(1), files);
    if (inSource) return showFile(`/workspace/${inSource}/${address}`, files, transcript);
    throw error;
  }
  const text = await start?.slice(0, MOST_SHOWN).text();
  const [dialog, box, isText] = [byId("viewer", HTMLDialogElement), element("pre", "output"), !text?.includes("\0")];
  const picture = () => Object.assign(element("img", ""), { src: url.href, alt: path });
  const step = file ? undefined : transcript.stepsInForce().find((card) => card.changedPaths.includes(path));
  const changed = byId("viewer-changed", HTMLElement);
  changed.hidden = !step;
  if (step)
    changed.replaceChildren(
      "This is the sandbox's copy, which ",
      link(callAddress(step.callId), `a step at ${step.time.textContent}`),
      " has changed.",
    );
  changed.onclick = ({ target }) => target instanceof HTMLAnchorElement && dialog.close();
  byId("viewer-title", HTMLElement).textContent = path;
  byId("viewer-download", HTMLAnchorElement).href = url.href;
  byId("viewer-note", HTMLElement).textContent =
    isText && (start?.size ?? 0) > MOST_SHOWN ? `The first ${size(MOST_SHOWN)} is shown.` : "";
  byId("viewer-content", HTMLElement).replaceChildren(
    text === undefined
      ? picture()
      : isText
        ? framed(box, "text")
        : "This file is not UTF-8 text. Download it to look at it.",
  );
  dialog.onclose = () =>
    new URLSearchParams(location.search).has("file") && history.replaceState(null, "", location.pathname);
  dialog.showModal();
  if (text && isText) showLines(box, text, Number(first) ? [Number(first), Number(last)] : undefined);
}
