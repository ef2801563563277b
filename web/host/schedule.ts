/** A method's program, unrolled for one roll. */

import type { Method, Stage } from "./manifest.ts";

/** One pass through one stage. */
export interface Visit {
  stage: Stage;
  steps: number;
  stepSize: number;
  round: number;
  rounds: number;
}

type Counts = Record<"roll" | "check", number>;

export function unroll(method: Method, counts: Counts, batchSize: number, epochs: number): Visit[] {
  return method.blocks.flatMap((block) => {
    const rounds = block.rounds === "epochs" ? epochs : block.rounds;
    return Array.from({ length: rounds }, (_, round) =>
      block.stages.map((stage) => ({ stage, ...extent(stage, counts, batchSize), round, rounds })),
    ).flat();
  });
}

function extent(stage: Stage, counts: Counts, batchSize: number) {
  switch (stage.stage) {
    case "run":
      return { steps: 1, stepSize: 1 };
    case "sweep":
      return { steps: Math.ceil(counts[stage.over ?? "roll"] / batchSize), stepSize: batchSize };
    case "epoch": {
      const stepSize = Math.min(stage.step_size ?? batchSize, counts.roll);
      return {
        steps: Math.max(Math.floor(counts.roll / stepSize), stage.min_steps ?? 1),
        stepSize,
      };
    }
  }
}
