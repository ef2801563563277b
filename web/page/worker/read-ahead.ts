/** Read photos in several workers at once. Threads would need a cross-origin isolated page. */

import * as ort from "onnxruntime-web/wasm";
import { Bundle, Engine } from "../../host/index.ts";
import { ask } from "../ask.ts";
import type { Job, News, Reading } from "../messages.ts";
import { bytesOf } from "./open.ts";
import { READING, readPhotos } from "./read.ts";

/** Fewer would be read before another worker had opened the bundle. */
const LEAST_PHOTOS_EACH = 40;
const GIGABYTES_EACH = 2;

/** The job, with the readings that could be made. What failed is left for the caller to retry. */
export async function readAhead(job: Job, tell: (news: News) => void): Promise<Job> {
  const unread = job.photos.filter((photo) => !photo.reading);
  const { hardwareConcurrency, deviceMemory = 4 } = navigator as Navigator & {
    deviceMemory?: number;
  };
  const most = [hardwareConcurrency, Math.min(deviceMemory, 8) / GIGABYTES_EACH];
  const count = Math.floor(Math.min(...most, unread.length / LEAST_PHOTOS_EACH));
  if (count < 2) return job;

  const made = new Map<string, Reading>();
  const hear = (news: News) => {
    if (news.kind !== "read") return;
    for (const reading of news.readings) made.set(reading.key, reading);
    tell(news);
    tell({
      kind: "progress",
      phase: READING,
      fraction: 1 - (unread.length - made.size) / job.photos.length,
    });
  };
  const shares = Array.from({ length: count }, (_, share) =>
    unread.filter((_, index) => index % count === share),
  );
  await Promise.allSettled(
    shares.map((photos) => ask("read", { bundle: job.bundle, photos }, hear)),
  );
  const photos = job.photos.map((each) => ({
    ...each,
    reading: each.reading ?? made.get(each.key),
  }));
  return { ...job, photos };
}

export async function read(share: Pick<Job, "bundle" | "photos">, tell: (news: News) => void) {
  ort.env.wasm.numThreads = 1;
  await readPhotos(new Engine(ort, new Bundle(await bytesOf(share.bundle))), share, tell);
}
