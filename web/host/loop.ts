/** The adaptation loop. It follows a bundle's program and holds none of the method's arithmetic. */

import * as draws from "./draws.ts";
import type { Engine } from "./engine.ts";
import type { Epoch, Sweep } from "./manifest.ts";
import type { Visit } from "./schedule.ts";
import { count, fromArray, fromNumbers, scalar, stack, zeros } from "./tensors.ts";
import type { Tensor, Tensors } from "./tensors.ts";

// A backward pass costs about two forward passes.
const LEARNING_COST = 3;

/** All that a run needs to go on. It survives a structured clone, so IndexedDB can keep it. */
export interface State {
  seed: number;
  /** What the host gave and the graphs wrote. Any other tensor is still as shipped. */
  tensors: Tensors;
  visit: number;
  step: number;
  curves: Map<string, number[]>;
  diverged: boolean;
}

/** Each photo's activation. */
export type Photos = Record<"roll" | "check", readonly Uint8Array[]>;

/** Rows of the roll or check set, and their place among those of the sweep or step. */
interface Batch {
  rows: number[];
  start: number;
}

export class Loop {
  private readonly shipped: Tensors = new Map();

  constructor(
    readonly engine: Engine,
    readonly visits: readonly Visit[],
    readonly photos: Photos,
    private readonly batchSize: number,
    /** The weights of the adapted model in use. */
    readonly previous: Tensors | undefined,
    readonly state: State,
  ) {}

  get finished(): boolean {
    return this.state.diverged || this.state.visit >= this.visits.length;
  }

  /** How much of the work is done, from 0 to 1. */
  get fraction(): number {
    let [done, total] = [0, 0];
    for (const [index, { stage, steps, stepSize }] of this.visits.entries()) {
      const cost = stepSize * (stage.stage === "epoch" ? LEARNING_COST : 1);
      if (index === this.state.visit) done = total + this.state.step * cost;
      total += steps * cost;
    }
    return this.finished ? 1 : done / total;
  }

  /** Do one call, one batch of a sweep or one step, or skip one stage. */
  async advance(): Promise<void> {
    const { state } = this;
    const { stage, steps, stepSize } = this.visits[state.visit];
    if (!steps || (state.step === 0 && stage.when && !scalar(this.read(stage.when)))) {
      state.visit++;
      return;
    }
    if (stage.stage === "epoch") await this.learn(stage, stepSize);
    else if (stage.stage === "sweep") await this.sweep(stage);
    else this.write(await this.call(stage.graph, 0));
    if (++state.step === steps) [state.visit, state.step] = [state.visit + 1, 0];
  }

  read(name: string): Tensor {
    const tensor = this.state.tensors.get(name) ?? this.shipped.get(name);
    if (tensor) return tensor;
    this.shipped.set(name, this.engine.bundle.tensor(name));
    return this.read(name);
  }

  private write(tensors: Iterable<[string, Tensor]>): void {
    for (const [name, tensor] of tensors) {
      this.state.tensors.set(name, tensor);
      this.shipped.delete(name);
    }
  }

  private async learn(stage: Epoch, size: number): Promise<void> {
    const { state, batchSize } = this;
    const stepsPerLap = Math.floor(this.photos.roll.length / size);
    const [lap, place] = [Math.floor(state.step / stepsPerLap), state.step % stepsPerLap];
    const key = draws.key("order", state.seed, state.visit, lap);
    const rows = draws
      .shuffle(key, this.photos.roll.length)
      .slice(place * size, (place + 1) * size);
    const tables: Tensors = new Map();
    for (let start = 0; start < size; start += batchSize) {
      const batch = { rows: rows.slice(start, start + batchSize), start };
      await this.gather(stage.graph, batch, tables, "", size);
    }
    this.write(tables);
    for (const [index, update] of stage.updates.entries()) {
      this.write(await this.call(update, index + 1, { rows, start: 0 }));
    }
    for (const name of stage.curves ?? []) {
      const [value, curve] = [scalar(this.read(name)), state.curves.get(name) ?? []];
      const mean = state.step === 0 ? 0 : curve.pop()!;
      state.diverged ||= !Number.isFinite(value);
      curve.push(state.diverged ? mean : mean + (value - mean) / (state.step + 1));
      state.curves.set(name, curve);
    }
  }

  private async sweep(stage: Sweep): Promise<void> {
    const total = this.photos[stage.over ?? "roll"].length;
    const start = this.state.step * this.batchSize;
    const length = Math.min(this.batchSize, total - start);
    const rows = Array.from({ length }, (_, row) => start + row);
    await this.gather(stage.graph, { rows, start }, this.state.tensors, stage.into ?? "", total);
  }

  /** Run one batch. An output replaces its own input, adds to a scalar, or fills rows. */
  private async gather(graph: string, batch: Batch, tables: Tensors, into: string, total: number) {
    const { inputs } = this.engine.bundle.manifest.graphs[graph];
    for (const [name, output] of await this.call(graph, 0, batch)) {
      if (Object.hasOwn(inputs, name)) {
        this.write([[name, output]]);
        continue;
      }
      const { dtype, shape, bytes } = output;
      if (batch.start === 0) {
        tables.set(
          into + name,
          zeros({ dtype, shape: shape.length ? [total, ...shape.slice(1)] : [] }),
        );
      }
      const table = tables.get(into + name)!;
      if (shape.length) table.bytes.set(bytes, (batch.start * table.bytes.length) / total);
      else tables.set(into + name, fromNumbers(dtype, [], [scalar(table) + scalar(output)]));
    }
  }

  private call(graph: string, call: number, batch?: Batch): Promise<Tensors> {
    return this.engine.run(graph, (name) => this.provide(name, call, batch) ?? this.read(name));
  }

  /** The tensors that come from the host, not from the state. */
  private provide(name: string, call: number, batch?: Batch): Tensor | undefined {
    const { seed, visit, step } = this.state;
    const { stage, steps, stepSize, round, rounds } = this.visits[visit];
    const { manifest } = this.engine.bundle;
    const sweep = stage.stage === "sweep" ? stage : undefined;
    if (name === "progress") return fromNumbers("float32", [], [(round + step / steps) / rounds]);
    if (name === "step_size") return fromNumbers("float32", [], [stepSize]);
    if (name === "rows" && batch) return fromNumbers("int64", [batch.rows.length], batch.rows);
    if (name === "activations" && batch) {
      const photos = this.photos[sweep?.over ?? "roll"];
      return stack(
        manifest.activation,
        batch.rows.map((row) => photos[row]),
      );
    }
    if (Object.hasOwn(manifest.draws, name)) {
      const draw = manifest.draws[name];
      // A sweep's draws must not depend on how it is cut into batches.
      const key = draws.key(name, seed, visit, stage.stage === "epoch" ? step : 0, call);
      const each = draw.per_photo ? batch : undefined;
      const shape = each ? [each.rows.length, ...draw.shape] : draw.shape;
      const skipped = (each?.start ?? 0) * count(draw.shape);
      return fromArray("float32", shape, draws.uniform(key, count(shape), skipped));
    }
    return sweep?.weights === "previous" ? this.previous?.get(name) : undefined;
  }
}
