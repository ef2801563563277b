/** What the page and its worker say to each other. All of it can be stored. */

import type { Prediction, RunRecord, State } from "../host/index.ts";

export interface ChosenBundle {
  name: string;
  file: Blob;
  sha256: string;
  fileSha256?: string;
  ofFleet?: boolean;
  classes: string[];
  /** How many photos' activations the page can hold. */
  mostPhotos: number;
  methods: Record<string, { minPhotos: number; weighsModelInUse: boolean; takesLabels: boolean }>;
}

export interface ChosenModel {
  name: string;
  file: Blob;
  bundleSha256: string;
  adapted: boolean;
  /** The corrections that it learned on this page. */
  learned?: Map<string, string>;
}

export interface Photo {
  /** Changes whenever the file does. */
  key: string;
  path: string;
  modified: number;
  /** Absent after a reload, if there was no room for a copy. */
  file?: Blob;
}

/** What is left of a photo once a bundle has read it. */
export interface Reading {
  key: string;
  bundleSha256: string;
  activation: Blob;
  thumbnail: Blob;
  digest: string;
}

export interface SavedRun {
  identity: string;
  state: State;
  fraction: number;
  seconds: number;
}

export interface Job {
  bundle: Blob;
  method: string;
  inUse?: Blob;
  withdrawn: boolean;
  photos: (Photo & { reading?: Reading; label?: number })[];
  notes: string[];
  saved?: SavedRun;
}

export type Opinion = Pick<Prediction, "label" | "confidence">;

export interface Labelled {
  key: string;
  name: string;
  /** By the model that is in use after the run. */
  inUse: Prediction;
  /** As predictions.json has them. A run that diverged has neither. */
  shipped?: Opinion;
  trained?: Opinion;
  foreign: boolean;
}

export interface Finished {
  model: Blob;
  /** The adapted model of another bundle, if this page has replaced one. */
  retired?: Blob;
  record: RunRecord;
  /** predictions.json */
  predictions?: Blob;
  /** contribution.bin */
  contribution?: Blob;
  labelled: Labelled[];
  /** What was chosen when the run began. */
  choices?: { bundle?: string; method: string; photos: string[] };
}

/** What the worker can be asked for. */
export interface Tasks {
  openBundle(file: File): Promise<ChosenBundle>;
  openModel(file: File): Promise<ChosenModel>;
  read(share: Pick<Job, "bundle" | "photos">, tell: (news: News) => void): Promise<void>;
  adapt(job: Job, tell: (news: News) => void): Promise<Finished>;
}

export type News =
  | { kind: "progress"; phase: string; fraction: number }
  | { kind: "read"; readings: Reading[] }
  | { kind: "saved"; run: SavedRun };

export type Reply = News | { kind: "done"; value: unknown } | { kind: "failed"; message: string };
