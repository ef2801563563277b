/** What the page and its worker say to each other. */

import type { Prediction, RunRecord } from "../host/index.ts";

export interface Photo {
  path: string;
  file: File;
}

export interface Job {
  bundle: File;
  photos: Photo[];
  method: string;
  inUse?: File;
}

export interface Labelled {
  /** Its place in the job's photos. */
  index: number;
  before: Prediction;
  after: Prediction;
}

export type Report =
  | { kind: "progress"; phase: string; fraction: number }
  | { kind: "skipped"; photos: RunRecord["skipped"] }
  | { kind: "done"; model: Blob; record: RunRecord; labelled: Labelled[] }
  | { kind: "failed"; message: string };
