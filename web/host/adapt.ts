/** From pictures to an adapted model: encode each photo once, run the loop, take its verdict. */

import { strToU8 } from "fflate";
import { sha256Of } from "./bundle.ts";
import type { Engine } from "./engine.ts";
import { BundleError } from "./errors.ts";
import { Loop } from "./loop.ts";
import type { Method, Verdict } from "./manifest.ts";
import { learnedNames, readWeights, sealed, writeContribution, writeModel } from "./model-file.ts";
import { preprocess } from "./preprocess.ts";
import { predictionsFrom, type Predictions, type RunRecord } from "./records.ts";
import type { Pixels } from "./resample.ts";
import { EXPORT_AGAIN, isOutdated, restrained } from "./revisions.ts";
import { unroll } from "./schedule.ts";
import { initialState, methodFor, type Settings } from "./settings.ts";
import { byteLength, scalar, toArray, toNumbers, type Tensors } from "./tensors.ts";

export interface Result {
  /** The model.onnx to use, whatever the outcome. */
  model: Uint8Array<ArrayBuffer>;
  /** Its weights, unless they are as shipped. */
  weights?: Tensors;
  record: RunRecord;
  /** A run that diverged has none. */
  predictions?: Predictions;
  /** contribution.bin, for the fleet. A run that diverged has none, and nor has an old bundle. */
  contribution?: Uint8Array<ArrayBuffer>;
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
  private readonly photoNames: readonly string[];
  private seconds = 0;

  /** `roll` holds what `encode` made of each photo. */
  constructor(engine: Engine, roll: readonly Uint8Array[], settings: Settings = {}) {
    const { bundle } = engine;
    const { batchSize = 16, inUse } = settings;
    this.name = settings.method ?? "auto";
    this.method = methodFor(bundle.manifest, roll.length, settings);
    this.photoNames = settings.names ?? roll.map((_, index) => `<image ${index}>`);
    const takesOther = (this.method.revision ?? 1) > 1;
    const check = (settings.check ?? []).filter(
      ({ label }) => takesOther || label < bundle.manifest.classes.length,
    );
    const photos = { roll, check: check.map(({ activation }) => activation) };
    const counts = { roll: roll.length, check: check.length };
    const visits = unroll(this.method, counts, batchSize, settings.epochs ?? this.method.epochs);
    const previous = inUse && readWeights(bundle, inUse);
    const state = settings.resume ?? initialState({ ...settings, check }, previous !== undefined);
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
    const { classes } = bundle.manifest;
    const read = (names: string[]): Tensors =>
      new Map(names.map((name) => [name, loop.read(name)]));
    const learned = read(learnedNames(bundle));
    const sound = !loop.state.diverged && allFinite(learned);
    const outdated = isOutdated(this.name, this.method);
    let verdict = sound ? this.method.verdicts[scalar(loop.read("verdict"))] : DIVERGED;
    if (outdated) verdict = restrained(verdict, classes.length, loop.photos.check.length);
    const weights = { adapted: learned, source: undefined, "in-use": loop.previous }[verdict.use];
    const model = sealed(writeModel(bundle, weights));
    const tables: Tensors = sound ? loop.state.tensors : new Map();
    const figure = (name: string) => (tables.has(name) ? scalar(tables.get(name)!) : null);
    const mix = sound ? toNumbers(loop.read("class_mix")) : [];
    const given = loop.state.tensors.get("given_labels");
    const record: RunRecord = {
      format: 1,
      run_id: sha256Of(strToU8(`${Date.now()} ${Math.random()}`)).slice(0, 16),
      outcome: verdict.use === "adapted" ? "adapted" : weights ? "kept-previous" : "kept-source",
      reason_code: verdict.reason_code,
      reason: verdict.reason,
      method: this.name,
      images: loop.photos.roll.length,
      labels: given ? toNumbers(given).filter((label) => label >= 0).length : 0,
      skipped: [],
      notes: outdated ? [EXPORT_AGAIN] : [],
      bundle_sha256: bundle.sha256,
      fleet_sha256: bundle.manifest.origin ? bundle.fileSha256 : null,
      model_sha256: sha256Of(model),
      class_mix: Object.fromEntries(mix.map((share, at) => [classes[at], share])),
      changed_share: figure("changed_share") ?? 0,
      foreign_share: figure("foreign_share"),
      drift: loop.previous ? figure("drift") : null,
      seconds: this.seconds,
      curves: Object.fromEntries(loop.state.curves),
    };
    const about = { run_id: record.run_id, classes, photos: this.photoNames };
    const contributed = sound ? (this.method.contributes ?? []) : [];
    const contribution = contributed.length
      ? writeContribution(bundle, read(contributed))
      : undefined;
    return { model, weights, record, predictions: predictionsFrom(tables, about), contribution };
  }
}

function allFinite(tensors: Tensors): boolean {
  return [...tensors.values()]
    .map(toArray)
    .every((values) => !(values instanceof Float32Array) || values.every(Number.isFinite));
}
