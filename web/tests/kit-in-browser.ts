/** Runs in the browser, on the page's own runtime and decoder. */

import * as ort from "onnxruntime-web/wasm";
import { checkKit, type Check } from "../host/index.ts";
import { decode } from "../page/decode.ts";

export async function checks(): Promise<Check[]> {
  const read = async (path: string) => new Uint8Array(await (await fetch(path)).arrayBuffer());
  const all: Check[] = [];
  for await (const check of checkKit(ort, read, (file) => decode(new Blob([file.slice()])))) {
    all.push(check);
  }
  return all;
}
