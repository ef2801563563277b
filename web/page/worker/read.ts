/** Turn a job's photos into readings, but for those that have one already. */

import { decode } from "../../browser/decode.ts";
import { sha256Of } from "../../host/bundle.ts";
import { encode, InputError, type Engine, type RunRecord } from "../../host/index.ts";
import type { Job, News, Photo, Reading } from "../messages.ts";
import { phase } from "./phase.ts";

export const READING = "Reading photos";
const THUMBNAIL_SIDE = 240;
const DIGESTED_BYTES = 65_536;

export async function readPhotos(
  engine: Engine,
  job: Pick<Job, "photos">,
  tell: (news: News) => void,
) {
  const progress = phase(READING, tell);
  const photos: (Job["photos"][number] & { reading: Reading })[] = [];
  const skipped: RunRecord["skipped"] = [];
  const untold: Reading[] = [];
  let left = job.photos.filter((photo) => !photo.reading).length;
  for (const photo of job.photos) {
    try {
      const reading = photo.reading ?? (await read(engine, photo));
      photos.push({ ...photo, reading });
      if (!photo.reading) untold.push(reading);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      skipped.push({ path: photo.path, reason: error.message });
    }
    if (!photo.reading && progress(1 - --left / job.photos.length) && untold.length) {
      tell({ kind: "read", readings: untold.splice(0) });
    }
  }
  await engine.release();
  return { photos, skipped };
}

async function read(engine: Engine, { key, file }: Photo): Promise<Reading> {
  if (!file) throw new InputError("there was no room to keep it over a reload; choose it again");
  const picture = await decode(file);
  const start = new Uint8Array(await file.slice(0, DIGESTED_BYTES).arrayBuffer());
  return {
    key,
    bundleSha256: engine.bundle.sha256,
    activation: new Blob([(await encode(engine, picture)).slice()]),
    thumbnail: await thumbnailOf(picture),
    digest: sha256Of(start).slice(0, 16),
  };
}

async function thumbnailOf(picture: ImageData): Promise<Blob> {
  const scale = Math.min(1, THUMBNAIL_SIDE / Math.max(picture.width, picture.height));
  const [width, height] = [Math.ceil(picture.width * scale), Math.ceil(picture.height * scale)];
  const size = { resizeWidth: width, resizeHeight: height, resizeQuality: "medium" } as const;
  const bitmap = await createImageBitmap(picture, size);
  const canvas = new OffscreenCanvas(width, height);
  canvas.getContext("2d", { willReadFrequently: true })!.drawImage(bitmap, 0, 0);
  bitmap.close();
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.8 });
}
