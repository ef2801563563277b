/** The form: gathers a job, hands it to a worker and shows what comes back. */

import { byId, counted, percent } from "./dom.ts";
import type { Job, Photo, Report } from "./messages.ts";
import { clearResults, showResult, showSkipped } from "./results.ts";

const HIDDEN = /^(\.|(thumbnails|thumbs|@eadir|__macosx|\$recycle\.bin)$)/i;

let bundle: File | undefined;
let photos: Photo[] = [];
let worker: Worker | undefined;

onChosen("bundle", ([file]) => {
  bundle = file;
  byId("bundle-name").textContent = file.name;
});
for (const id of ["photos", "folder"]) {
  onChosen(id, (files) => {
    photos = inOrder(files);
    byId("photo-count").textContent = counted(photos.length, "file");
  });
}
byId("stop").onclick = () => finish("Stopped.");
byId("form").onsubmit = (event) => {
  event.preventDefault();
  const method = byId<HTMLSelectElement>("method").value;
  start({ bundle: bundle!, photos, method, inUse: byId<HTMLInputElement>("in-use").files?.[0] });
};

function onChosen(id: string, take: (files: File[]) => void): void {
  const input = byId<HTMLInputElement>(id);
  input.onchange = () => {
    if (input.files?.length) take([...input.files]);
    // Otherwise, choosing the same file again after it has changed would go unnoticed.
    input.value = "";
    showControls();
  };
}

/** By path, as the command line takes them, so that both shuffle the roll alike. */
function inOrder(files: File[]): Photo[] {
  const rank = ({ path }: Photo) => path.replaceAll("/", "\0");
  return files
    .map((file) => ({ file, path: file.webkitRelativePath.replace(/^[^/]*\//, "") || file.name }))
    .filter(({ path }) => !path.split("/").some((part) => HIDDEN.test(part)))
    .sort((a, b) => Number(rank(a) > rank(b)) - Number(rank(a) < rank(b)));
}

function start(job: Job): void {
  clearResults();
  byId("error").hidden = true;
  byId("progress").removeAttribute("value");
  byId("status").textContent = "Opening the bundle";
  worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  worker.onmessage = ({ data }: MessageEvent<Report>) => show(data, job);
  worker.onerror = () => fail("The page's worker stopped. Reload, and try fewer photos.");
  worker.postMessage(job);
  showControls();
}

function show(report: Report, job: Job): void {
  switch (report.kind) {
    case "progress":
      byId<HTMLProgressElement>("progress").value = report.fraction;
      byId("status").textContent = `${report.phase}: ${percent(report.fraction)}`;
      return;
    case "skipped":
      return showSkipped(report.photos);
    case "failed":
      return fail(report.message);
    case "done":
      showResult(report.model, report.record, report.labelled, job.photos);
      return finish("Done.");
  }
}

function fail(message: string): void {
  Object.assign(byId("error"), { textContent: message, hidden: false });
  finish("");
}

/** Only the end of a worker gives its WebAssembly memory back. */
function finish(status: string): void {
  worker?.terminate();
  worker = undefined;
  byId("status").textContent = status;
  showControls();
}

function showControls(): void {
  const busy = worker !== undefined;
  byId<HTMLFieldSetElement>("choices").disabled = busy;
  byId<HTMLButtonElement>("start").disabled = busy || !bundle || !photos.length;
  byId("stop").hidden = byId("progress").hidden = !busy;
}
