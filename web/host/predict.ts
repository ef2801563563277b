/** Label photos from their activations, with no second decoding. */

import type { Engine } from "./engine.ts";
import { stack, toNumbers, type Tensors } from "./tensors.ts";

export interface Prediction {
  label: string;
  confidence: number;
  /** From 0 to 1: low for a photo of none of the classes. Null if the bundle cannot tell. */
  known: number | null;
}

const BATCH_SIZE = 16;

/** Each photo's prediction, in order, by these weights or else by the shipped ones. */
export async function* predict(
  engine: Engine,
  activations: readonly Uint8Array[],
  weights?: Tensors,
): AsyncGenerator<Prediction> {
  const { bundle } = engine;
  const { classes, activation } = bundle.manifest;
  const inputs: Tensors = new Map(weights);
  for (let start = 0; start < activations.length; start += BATCH_SIZE) {
    inputs.set("activations", stack(activation, activations.slice(start, start + BATCH_SIZE)));
    const outputs = await engine.run("infer", (name) => {
      if (!inputs.has(name)) inputs.set(name, bundle.tensor(name));
      return inputs.get(name)!;
    });
    const logits = toNumbers(outputs.get("logits")!);
    const known = outputs.has("known") ? toNumbers(outputs.get("known")!) : [];
    for (let at = 0; at < logits.length / classes.length; at++) {
      const row = logits.slice(at * classes.length, (at + 1) * classes.length);
      const best = row.reduce((winner, logit, index) => (logit > row[winner] ? index : winner), 0);
      const total = row.reduce((sum, logit) => sum + Math.exp(logit - row[best]), 0);
      yield { label: classes[best], confidence: 1 / total, known: known[at] ?? null };
    }
  }
}
