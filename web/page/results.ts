/** Shows what a run did. Names of files and classes are only ever set as text. */

import type { RunRecord } from "../host/index.ts";
import { byId, counted, percent } from "./dom.ts";
import type { Labelled, Photo } from "./messages.ts";

const TILES_AT_ONCE = 48;
const HEADLINES = {
  adapted: "Adapted",
  "kept-source": "Kept the shipped model",
  "kept-previous": "Kept the adapted model in use",
};

let urls: string[] = [];

export function clearResults(): void {
  byId("result").hidden = byId("skipped").hidden = true;
  byId("tiles").replaceChildren();
  urls.forEach(URL.revokeObjectURL);
  urls = [];
}

export function showSkipped(skipped: RunRecord["skipped"]): void {
  const items = skipped.map(({ path, reason }) =>
    Object.assign(document.createElement("li"), { textContent: `${path}: ${reason}` }),
  );
  byId("skipped-list").replaceChildren(...items);
  byId("skipped-count").textContent = `Skipped ${counted(skipped.length, "file")}`;
  byId("skipped").hidden = !skipped.length;
}

export function showResult(model: Blob, record: RunRecord, labelled: Labelled[], photos: Photo[]) {
  const changed = labelled.filter(isChanged);
  byId("outcome").textContent = HEADLINES[record.outcome];
  byId("reason").textContent = record.reason;
  byId("facts").textContent =
    `${counted(record.images, "photo")} in ${Math.round(record.seconds)} s. ` +
    `${counted(changed.length, "label")} changed (${percent(changed.length / labelled.length)}).`;
  byId<HTMLAnchorElement>("model").href = urlOf(model);
  byId<HTMLAnchorElement>("record").href = urlOf(new Blob([JSON.stringify(record, null, 2)]));

  const [tiles, changedOnly] = [byId("tiles"), byId<HTMLInputElement>("changed-only")];
  const showMore = () => {
    const wanted = changedOnly.checked ? changed : labelled;
    const next = wanted.slice(tiles.children.length, tiles.children.length + TILES_AT_ONCE);
    tiles.append(...next.map((each) => tile(each, photos[each.index])));
    byId("more").hidden = tiles.children.length === wanted.length;
  };
  byId("more").onclick = showMore;
  changedOnly.onchange = () => {
    tiles.replaceChildren();
    showMore();
  };
  showMore();
  byId("result").hidden = false;
}

function isChanged({ before, after }: Labelled): boolean {
  return before.label !== after.label;
}

function tile(labelled: Labelled, { path, file }: Photo): HTMLElement {
  const template = byId<HTMLTemplateElement>("tile").content.firstElementChild!;
  const item = document.importNode(template, true) as HTMLElement;
  item.title = item.querySelector(".name")!.textContent = path;
  item.classList.toggle("changed", isChanged(labelled));
  item.querySelector("img")!.src = urlOf(file);
  for (const when of ["before", "after"] as const) {
    item.querySelector(`.${when} .label`)!.textContent = labelled[when].label;
    item.querySelector(`.${when} .share`)!.textContent = percent(labelled[when].confidence);
  }
  return item;
}

function urlOf(blob: Blob): string {
  urls.push(URL.createObjectURL(blob));
  return urls.at(-1)!;
}
