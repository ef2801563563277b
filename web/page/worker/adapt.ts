/** One run: read the photos, adapt, and label them. */

import { strToU8 } from "fflate";
import * as ort from "onnxruntime-web/wasm";
import { sha256Of } from "../../host/bundle.ts";
import { Adaptation, Bundle, Engine, InputError, predict } from "../../host/index.ts";
import type { Result, RunRecord } from "../../host/index.ts";
import type { Finished, Job, Labelled, News } from "../messages.ts";
import { bytesOf } from "./open.ts";
import { phase } from "./phase.ts";
import { readAhead } from "./read-ahead.ts";
import { readPhotos } from "./read.ts";

/** The share of a run between two saves. Each writes all that the run has learned. */
const SAVE_EVERY = 0.05;
const FOREIGN = 0.5;

export async function adapt(job: Job, tell: (news: News) => void): Promise<Finished> {
  const reading = readAhead(job, tell);
  const engine = new Engine(ort, new Bundle(await bytesOf(job.bundle)));
  const inUse = job.inUse && (await bytesOf(job.inUse));
  const { photos, skipped } = await readPhotos(engine, await reading, tell);
  requireEnough(photos.length, engine.bundle.manifest.methods[job.method].min_photos, skipped);
  const roll = await Promise.all(photos.map(({ reading }) => bytesOf(reading.activation)));
  const [keys, labels] = [photos.map(({ key }) => key), photos.map(({ label }) => label ?? null)];
  const names = belowSharedFolder(photos.map(({ path }) => path));

  const { method, withdrawn } = job;
  const rival = inUse && !withdrawn ? sha256Of(inUse) : null;
  const given = [engine.bundle.fileSha256, rival, method, keys, labels];
  const identity = sha256Of(strToU8(JSON.stringify(given)));
  const saved = job.saved?.identity === identity ? job.saved : undefined;
  const settings = { method, inUse, withdrawn, labels, names, resume: saved?.state };
  const adaptation = new Adaptation(engine, roll, settings);
  const progress = phase("Adapting", tell);
  const seconds = () => (saved?.seconds ?? 0) + performance.now() / 1000;
  let savedAt = saved?.fraction ?? 0;
  const result = await adaptation.run((fraction) => {
    if (fraction >= savedAt + SAVE_EVERY) {
      const { state } = adaptation.loop;
      tell({ kind: "saved", run: { identity, state, fraction, seconds: seconds() } });
      savedAt = fraction;
    }
    progress(fraction);
  });

  const notes = [...result.record.notes, ...job.notes];
  if (saved) notes.push("The run went on from where it had stopped.");
  const digests = photos.map(({ reading }) => reading.digest);
  const views = await label(engine, roll, result, tell);
  return {
    model: new Blob([result.model]),
    record: { ...result.record, skipped, notes, seconds: seconds() },
    predictions:
      result.predictions && new Blob([JSON.stringify({ ...result.predictions, digests })]),
    contribution: result.contribution && new Blob([result.contribution]),
    labelled: views.map((view, row) => ({ ...view, key: keys[row], name: names[row] })),
  };
}

function requireEnough(photos: number, least: number, skipped: RunRecord["skipped"]): void {
  if (photos >= least) return;
  throw new InputError(
    `Adapting takes at least ${least} photos, and only ${photos} could be read. Add more. ` +
      `${skipped.length} were skipped, such as ${skipped[0].path}: ${skipped[0].reason}.`,
  );
}

/** As predictions.json names photos. */
function belowSharedFolder(paths: string[]): string[] {
  let folder = paths[0].replace(/[^/]*$/, "");
  while (!paths.every((path) => path.startsWith(folder))) folder = folder.replace(/[^/]*\/$/, "");
  return paths.map((path) => path.slice(folder.length));
}

async function label(
  engine: Engine,
  roll: Uint8Array[],
  { weights, predictions }: Result,
  tell: (news: News) => void,
) {
  const progress = phase("Labelling", tell);
  const opinion = (model: "before" | "after", row: number) =>
    predictions && {
      label: predictions.classes[predictions[model].labels[row]],
      confidence: predictions[model].confidence[row],
    };
  const views: Omit<Labelled, "key" | "name">[] = [];
  for await (const inUse of predict(engine, roll, weights)) {
    const row = views.length;
    const foreign = (predictions?.foreign?.[row] ?? 0) > FOREIGN;
    views.push({ inUse, shipped: opinion("before", row), trained: opinion("after", row), foreign });
    progress(views.length / roll.length);
  }
  return views;
}
