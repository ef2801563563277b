/** The result's photos, each with what every model made of it. */

import { byId, nameIn } from "./dom.ts";
import type { Finished, Labelled, Opinion } from "./messages.ts";
import { OTHER } from "./plan.ts";
import type { Storage } from "./storage.ts";
import { percent } from "./words.ts";

const TILES_AT_ONCE = 48;
const FILTERS = { "changed-only": isChanged, "foreign-only": ({ foreign }: Labelled) => foreign };

type OnCorrect = (photo: Labelled, picture: string) => void;

let shown: Finished | undefined;
const tiles = new Map<Labelled, HTMLElement>();

export function isChanged({ shipped, trained }: Labelled): boolean {
  return shipped?.label !== trained?.label;
}

/** Tiles that are there already stay, and so does the focus among them. */
export function showTiles(storage: Storage, onCorrect: OnCorrect): void {
  const { result } = storage.kept;
  const labelled = result?.labelled ?? [];
  const filters = Object.entries(FILTERS).map(([id, passes]) => ({
    box: byId<HTMLInputElement>(id),
    passes,
  }));
  const refresh = () => tiles.forEach((tile, photo) => update(tile, photo, storage, onCorrect));
  const showMore = () => {
    const wanted = labelled.filter((photo) =>
      filters.every(({ box, passes }) => !box.checked || passes(photo)),
    );
    const next = wanted.slice(tiles.size, tiles.size + TILES_AT_ONCE);
    for (const photo of next) tiles.set(photo, byId("tiles").appendChild(tileOf(photo, result!)));
    byId("more").hidden = tiles.size === wanted.length;
    refresh();
    return tiles.get(next[0]);
  };
  const startOver = () => {
    for (const tile of tiles.values()) URL.revokeObjectURL(tile.querySelector("img")!.src);
    tiles.clear();
    byId("tiles").replaceChildren();
    showMore();
  };
  byId("more").onclick = () => showMore()?.focus();
  for (const { box, passes } of filters) {
    box.parentElement!.hidden = !labelled.some(passes);
    box.checked &&= labelled.some(passes);
    box.onchange = startOver;
  }
  if (result === shown) refresh();
  else startOver();
  shown = result;
}

function tileOf(photo: Labelled, { record: { outcome } }: Finished): HTMLElement {
  const template = byId<HTMLTemplateElement>("tile").content.firstElementChild!;
  const tile = document.importNode(template, true) as HTMLElement;
  tile.title = tile.querySelector(".name")!.textContent = photo.name;
  tile.classList.toggle("changed", isChanged(photo));
  const rows: Record<string, Opinion | false | undefined> = {
    before: photo.shipped ?? (outcome === "kept-source" && photo.inUse),
    kept: outcome === "kept-previous" && photo.inUse,
    after: outcome === "adapted" && (photo.trained ?? photo.inUse),
    refused: outcome !== "adapted" && photo.trained,
  };
  for (const [model, opinion] of Object.entries(rows)) {
    const row = tile.querySelector(`.${model}`)!;
    if (!opinion) {
      row.remove();
      continue;
    }
    nameIn(row.querySelector(".label")!, opinion.label);
    row.querySelector(".share")!.textContent = percent(opinion.confidence);
  }
  const { known } = photo.inUse;
  if (known === null) tile.querySelector(".known")!.remove();
  else tile.querySelector(".known .share")!.textContent = percent(known);
  if (!photo.foreign) tile.querySelector(".foreign")!.remove();
  return tile;
}

/** The parts of a tile that later choices can change. */
function update(tile: HTMLElement, photo: Labelled, storage: Storage, onCorrect: OnCorrect): void {
  const { bundle, method = "auto", corrections } = storage.kept;
  const [image, button] = [tile.querySelector("img")!, tile.querySelector("button")!];
  const thumbnail = storage.readings.get(photo.key)?.thumbnail;
  if (thumbnail) image.src ||= URL.createObjectURL(thumbnail);
  else {
    URL.revokeObjectURL(image.src);
    image.removeAttribute("src");
  }
  const correction = corrections?.get(photo.key);
  tile.querySelector<HTMLElement>(".corrected")!.hidden = correction === undefined;
  const name = correction === OTHER ? "None of these" : (correction ?? "");
  nameIn(tile.querySelector(".corrected .label")!, name);
  button.hidden = !thumbnail || !bundle?.methods[method]?.takesLabels;
  button.ariaLabel = `Change label of ${photo.name}`;
  button.onclick = () => onCorrect(photo, image.src);
}
