/** model.onnx: a plain ONNX model that says which bundle it came from. */

import type { Bundle } from "./bundle.ts";
import { BundleError, messageOf } from "./errors.ts";
import { byteLength, concatenate, fromBytes, type Tensors } from "./tensors.ts";
import * as wire from "./wire.ts";

/** The adapted model or, with no weights given, the shipped one. */
export function writeModel(bundle: Bundle, weights?: Tensors): Uint8Array<ArrayBuffer> {
  return concatenate([
    bundle.graph("model", weights),
    wire.metadata("bundle_sha256", bundle.sha256),
    wire.metadata("weights", weights ? "adapted" : "shipped"),
  ]);
}

/** The weights behind the prefix, if this is an adapted model of this bundle. */
export function readWeights(bundle: Bundle, model: Uint8Array): Tensors | undefined {
  try {
    const metadata = wire.readMetadata(model);
    if (!metadata.has("weights")) throw new Error("it names no bundle");
    if (metadata.get("bundle_sha256") !== bundle.sha256) return undefined;
    if (metadata.get("weights") !== "adapted") return undefined;
    const stored = wire.readInitializers(model);
    return new Map(
      learnedNames(bundle).map((name) => {
        const [layout, bytes] = [bundle.manifest.tensors[name], stored.get(name)];
        if (bytes?.length !== byteLength(layout)) throw new Error(`it lacks "${name}"`);
        return [name, fromBytes(layout, bytes)];
      }),
    );
  } catch (error) {
    throw new BundleError(
      `The model in use is damaged, or is not one that gap-edge wrote: ${messageOf(error)}. ` +
        "Give the model.onnx of an earlier run, or none.",
    );
  }
}

/** The model's weights that a run may change. */
export function learnedNames({ manifest: { graphs } }: Bundle): string[] {
  const frozen = new Set(graphs.prefix.constants);
  return (graphs.model.constants ?? []).filter((name) => !frozen.has(name));
}
