/** From pictures to an adapted model: encode each photo once, run the loop, take its verdict. */

import { sha256Of } from "./bundle.ts";
import type { Engine } from "./engine.ts";
import { BundleError, InputError } from "./errors.ts";
import { Loop, type State } from "./loop.ts";
import type { Manifest, Method, Verdict } from "./manifest.ts";
import { learnedNames, readWeights, writeModel } from "./model-file.ts";
import { preprocess } from "./preprocess.ts";
import type { Pixels } from "./resample.ts";
import { unroll } from "./schedule.ts";
import { byteLength, fromNumbers, scalar, toArray, toNumbers } from "./tensors.ts";
import type { Tensors } from "./tensors.ts";

export interface Settings {
  method?: string;
  batchSize?: number;
  epochs?: number;
  seed?: number;
  /** A weight for each of the bundle's classes, in any unit. */
  prior?: readonly number[];
  /** A few labelled photos. They judge the result and are not learned. */
  check?: readonly { activation: Uint8Array; label: number }[];
  /** The model.onnx in use. The method keeps it unless the new one is better. */
  inUse?: Uint8Array;
  /** The state of an unfinished run with the same photos and settings. */
  resume?: State;
}

/** run.json, which `gap-edge report` reads. */
export interface RunRecord {
  format: 1;
  outcome: "adapted" | "kept-source" | "kept-previous";
  reason_code: string;
  reason: string;
  method: string;
  images: number;
  skipped: { path: string; reason: string }[];
  notes: string[];
  bundle_sha256: string;
  model_sha256: string;
  class_mix: Record<string, number>;
  changed_share: number;
  seconds: number;
  curves: Record<string, number[]>;
}

export interface Result {
  /** The model.onnx to use, whatever the outcome. */
  model: Uint8Array<ArrayBuffer>;
  /** Its weights, unless they are as shipped. */
  weights?: Tensors;
  record: RunRecord;
}

const DIVERGED: Verdict = {
  use: "in-use",
  reason_code: "diverged",
  reason: "Training diverged, so the model in use stays.",
};

/** What the frozen prefix makes of a picture. It is all that a run needs of the photo. */
export async function encode(engine: Engine, picture: Pixels): Promise<Uint8Array> {
  const { preprocessing, activation } = engine.bundle.manifest;
  const images = preprocess(picture, preprocessing);
  const bytes = (await engine.run("prefix", () => images)).get("activations")?.bytes;
  if (bytes?.length !== byteLength(activation)) {
    throw new BundleError("The bundle's prefix does not match its manifest. Export it again.");
  }
  return bytes;
}

export class Adaptation {
  readonly loop: Loop;
  private readonly name: string;
  private readonly method: Method;
  private seconds = 0;

  /** `roll` holds what `encode` made of each photo. */
  constructor(engine: Engine, roll: readonly Uint8Array[], settings: Settings = {}) {
    const { bundle } = engine;
    const { batchSize = 16, check = [], inUse } = settings;
    this.name = settings.method ?? "auto";
    this.method = methodFor(bundle.manifest, roll.length, settings);
    const photos = { roll, check: check.map(({ activation }) => activation) };
    const counts = { roll: roll.length, check: check.length };
    const visits = unroll(this.method, counts, batchSize, settings.epochs ?? this.method.epochs);
    const previous = inUse && readWeights(bundle, inUse);
    const state = settings.resume ?? initialState(settings, previous !== undefined);
    this.loop = new Loop(engine, visits, photos, batchSize, previous, state);
  }

  /** Run to the end. After an abort, which throws, another call goes on from there. */
  async run(onProgress?: (fraction: number) => unknown, signal?: AbortSignal): Promise<Result> {
    while (!this.loop.finished) {
      if (signal?.aborted) throw signal.reason;
      const started = Date.now();
      await this.loop.advance();
      this.seconds += (Date.now() - started) / 1000;
      await onProgress?.(this.loop.fraction);
    }
    await this.loop.engine.release();
    return this.conclude();
  }

  private conclude(): Result {
    const { loop } = this;
    const { bundle } = loop.engine;
    const learned: Tensors = new Map(learnedNames(bundle).map((name) => [name, loop.read(name)]));
    const sound = !loop.state.diverged && allFinite(learned);
    const verdict = sound ? this.method.verdicts[scalar(loop.read("verdict"))] : DIVERGED;
    const weights = { adapted: learned, source: undefined, "in-use": loop.previous }[verdict.use];
    const model = writeModel(bundle, weights);
    const mix = sound ? toNumbers(loop.read("class_mix")) : [];
    const record: RunRecord = {
      format: 1,
      outcome: verdict.use === "adapted" ? "adapted" : weights ? "kept-previous" : "kept-source",
      reason_code: verdict.reason_code,
      reason: verdict.reason,
      method: this.name,
      images: loop.photos.roll.length,
      skipped: [],
      notes: [],
      bundle_sha256: bundle.sha256,
      model_sha256: sha256Of(model),
      class_mix: Object.fromEntries(mix.map((share, at) => [bundle.manifest.classes[at], share])),
      changed_share: sound ? scalar(loop.read("changed_share")) : 0,
      seconds: this.seconds,
      curves: Object.fromEntries(loop.state.curves),
    };
    return { model, weights, record };
  }
}

/** The method that the settings name, once they are known to suit it and this many photos. */
export function methodFor(manifest: Manifest, photos: number, settings: Settings = {}): Method {
  const { method: name = "auto", batchSize = 16, epochs = 1, seed = 0, prior, check } = settings;
  if (!Object.hasOwn(manifest.methods, name)) {
    const names = Object.keys(manifest.methods).join(", ");
    throw new InputError(`The bundle has no method "${name}". It has ${names}.`);
  }
  const [method, classes] = [manifest.methods[name], manifest.classes.length];
  for (const option of ["prior", "check"] as const) {
    if (settings[option]?.length && !method.options.includes(option)) {
      throw new InputError(`The method "${name}" takes no ${option}. Use the method "auto".`);
    }
  }
  requireWhole("The batch size", batchSize, method.min_batch_size, 1024);
  requireWhole("The number of epochs", epochs, 1, 10_000);
  requireWhole("The seed", seed, 0, 2 ** 32 - 1);
  for (const { label } of check ?? []) requireWhole("A check label", label, 0, classes - 1);
  const isWeight = (weight: number) => Number.isFinite(weight) && weight >= 0;
  if (prior && !(prior.length === classes && prior.every(isWeight) && prior.some(Boolean))) {
    throw new InputError(`The prior needs ${classes} finite weights, none below 0 and one above.`);
  }
  if (photos < method.min_photos) {
    throw new InputError(
      `Adapting takes at least ${method.min_photos} photos, and there are ${photos} to use. ` +
        "Add more; a few hundred work best.",
    );
  }
  return method;
}

function requireWhole(what: string, value: number, least: number, most: number): void {
  if (!Number.isInteger(value) || value < least || value > most) {
    throw new InputError(`${what} is ${value}. Give a whole number from ${least} to ${most}.`);
  }
}

function initialState({ seed = 0, prior, check = [] }: Settings, hasPrevious: boolean): State {
  const tensors: Tensors = new Map();
  const flags = { has_prior: prior, has_check: check.length, has_previous: hasPrevious };
  for (const [name, value] of Object.entries(flags)) {
    tensors.set(name, fromNumbers("bool", [], [value ? 1 : 0]));
  }
  if (prior) {
    const total = prior.reduce((a, b) => a + b);
    const shares = prior.map((weight) => weight / total);
    tensors.set("given_prior", fromNumbers("float32", [prior.length], shares));
  }
  if (check.length) {
    const labels = check.map(({ label }) => label);
    tensors.set("check_labels", fromNumbers("int64", [labels.length], labels));
  }
  return { seed, tensors, visit: 0, step: 0, curves: new Map(), diverged: false };
}

function allFinite(tensors: Tensors): boolean {
  return [...tensors.values()]
    .map(toArray)
    .every((values) => !(values instanceof Float32Array) || values.every(Number.isFinite));
}
