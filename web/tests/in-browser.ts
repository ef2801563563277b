/** Runs in the browser, on the page's own runtime and decoder. */

import * as ort from "onnxruntime-web/wasm";
import { checkKit, type Check } from "../host/index.ts";
import { decode } from "../browser/decode.ts";

const fetched = async (path: string) => (await fetch(path)).blob();

/** The picture as `decode` gives it. */
export async function pixels(path: string) {
  const { width, height, data } = await decode(await fetched(path));
  return { width, height, rgba: [...data] };
}

export async function checks(): Promise<Check[]> {
  const read = async (path: string) => new Uint8Array(await (await fetched(path)).arrayBuffer());
  const all: Check[] = [];
  for await (const check of checkKit(ort, read, (file) => decode(new Blob([file.slice()])))) {
    all.push(check);
  }
  return all;
}
