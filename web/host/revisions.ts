/** The first revision of `auto` can harm a model, most of all one of few classes. */

import type { Method, Verdict } from "./manifest.ts";

const FEWEST_SAFE_CLASSES = 5;

export const EXPORT_AGAIN =
  "This bundle holds the first version of the default method, which can make a model much " +
  "worse. Export it again with this version of gap-edge.";

const UNCHECKED: Verdict = {
  use: "in-use",
  reason_code: "export-again",
  reason:
    `With under ${FEWEST_SAFE_CLASSES} classes, this bundle's method is not safe without a check ` +
    "set, so its model was not adopted. Export the bundle again.",
};

export function isOutdated(name: string, method: Method): boolean {
  return name === "auto" && (method.revision ?? 1) === 1;
}

/** What an outdated method's verdict counts for. */
export function restrained(verdict: Verdict, classes: number, checkPhotos: number): Verdict {
  const unsafe = verdict.use === "adapted" && classes < FEWEST_SAFE_CLASSES && !checkPhotos;
  return unsafe ? UNCHECKED : verdict;
}
