/** The dialog in which a person says what a photo shows. */

import { byId } from "./dom.ts";
import type { Labelled } from "./messages.ts";
import { OTHER } from "./plan.ts";

/** A class name, "" to take a correction back, or undefined if nothing is to change. */
export function askForLabel(
  photo: Labelled,
  picture: string,
  classes: string[],
  correction?: string,
): Promise<string | undefined> {
  const [dialog, select] = [byId<HTMLDialogElement>("correct"), byId<HTMLSelectElement>("truth")];
  select.replaceChildren(
    ...classes.map((name) => new Option(name, name)),
    new Option("None of these", OTHER),
  );
  select.value = correction ?? photo.inUse.label;
  byId<HTMLImageElement>("correct-picture").src = picture;
  byId("correct-name").textContent = photo.name;
  byId("correct-remove").hidden = correction === undefined;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve({ save: select.value, remove: "" }[dialog.returnValue]);
  });
}
