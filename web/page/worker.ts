/** Does one job, off the page's thread. The page stops it by ending the worker. */

import * as ort from "onnxruntime-web/wasm";
import { messageOf } from "../host/errors.ts";
import { Adaptation, Bundle, Engine, InputError, MAX_BUNDLE_BYTES } from "../host/index.ts";
import { encode, methodFor, predict, readWeights, type Prediction } from "../host/index.ts";
import { byteLength, type Tensors } from "../host/tensors.ts";
import { decode } from "./decode.ts";
import type { Job, Photo, Report } from "./messages.ts";

// The activations stay in memory.
const MAX_PHOTOS = 4000;
const MAX_ACTIVATION_BYTES = 1_000_000_000;

const report = (message: Report) => postMessage(message);

onmessage = ({ data }: MessageEvent<Job>) =>
  work(data).catch((error) => report({ kind: "failed", message: messageOf(error) }));

async function work(job: Job): Promise<void> {
  const started = performance.now();
  const bundle = new Bundle(await bytesOf(job.bundle));
  const settings = { method: job.method, inUse: job.inUse && (await bytesOf(job.inUse)) };
  methodFor(bundle.manifest, job.photos.length, settings);
  requireRoom(bundle, job.photos.length);
  if (settings.inUse && !readWeights(bundle, settings.inUse)) {
    throw new InputError("The model in use was not adapted from this bundle. Leave it out.");
  }
  const engine = new Engine(ort, bundle);
  const { roll, indices, skipped } = await readPhotos(engine, job.photos);
  report({ kind: "skipped", photos: skipped });
  const result = await new Adaptation(engine, roll, settings).run(phase("Adapting"));
  const seconds = (performance.now() - started) / 1000;
  const before = await label(engine, roll, "Labelling as shipped");
  const after = result.weights ? await label(engine, roll, "Labelling", result.weights) : before;
  report({
    kind: "done",
    model: new Blob([result.model]),
    record: { ...result.record, skipped, seconds },
    labelled: indices.map((index, row) => ({ index, before: before[row], after: after[row] })),
  });
}

async function bytesOf(file: File): Promise<Uint8Array> {
  if (file.size > MAX_BUNDLE_BYTES) {
    throw new InputError(
      `${file.name} is past the limit of 2 GB. Check that it is the right file.`,
    );
  }
  return new Uint8Array(await file.arrayBuffer());
}

function requireRoom({ manifest }: Bundle, photos: number): void {
  const fitting = Math.floor(MAX_ACTIVATION_BYTES / byteLength(manifest.activation));
  const most = Math.min(MAX_PHOTOS, fitting);
  if (photos > most) {
    throw new InputError(
      `This page takes at most ${most} photos for this bundle, and there are ${photos}. ` +
        "Choose fewer; a few hundred work well.",
    );
  }
}

async function readPhotos(engine: Engine, photos: Photo[]) {
  const progress = phase("Reading photos");
  const roll: Uint8Array[] = [];
  const indices: number[] = [];
  const skipped: { path: string; reason: string }[] = [];
  for (const [index, { path, file }] of photos.entries()) {
    progress(index / photos.length);
    const picture = await decode(file).catch((error) => {
      skipped.push({ path, reason: messageOf(error) });
    });
    if (!picture) continue;
    roll.push(await encode(engine, picture));
    indices.push(index);
  }
  await engine.release();
  return { roll, indices, skipped };
}

async function label(engine: Engine, roll: Uint8Array[], name: string, weights?: Tensors) {
  const progress = phase(name);
  const predictions: Prediction[] = [];
  for await (const prediction of predict(engine, roll, weights)) {
    progress(predictions.push(prediction) / roll.length);
  }
  return predictions;
}

/** Reports each whole percent once, so that quick steps do not flood the page. */
function phase(name: string): (fraction: number) => void {
  let shown = -1;
  return (fraction) => {
    const percent = Math.floor(100 * fraction);
    if (percent !== shown) report({ kind: "progress", phase: name, fraction: percent / 100 });
    shown = percent;
  };
}
