/** Calls a bundle's graphs through ONNX Runtime's common API. */

import type {
  InferenceSession,
  InferenceSessionFactory,
  TensorConstructor,
} from "onnxruntime-common";
import type { Bundle } from "./bundle.ts";
import { BundleError, EngineError, messageOf } from "./errors.ts";
import type { DataType } from "./manifest.ts";
import { fromArray, toArray, type Tensor, type Tensors } from "./tensors.ts";

/** What `import * as ort` gives from onnxruntime-web, -node or -react-native. */
export interface Runtime {
  InferenceSession: InferenceSessionFactory;
  Tensor: TensorConstructor;
}

const OUTPUT = "out/";
const MEMORY = "If memory is short, use a smaller batch or export with a shallower --depth.";
const HALF_FLOATS = "This bundle needs float16, which some runtimes lack. Export it again.";
const OPTIONS: InferenceSession.SessionOptions = {
  // An arena for each of a dozen sessions would add up their peaks.
  enableCpuMemArena: false,
  enableMemPattern: false,
  logSeverityLevel: 4,
};

export class Engine {
  private readonly sessions = new Map<string, InferenceSession>();

  constructor(
    private readonly runtime: Runtime,
    readonly bundle: Bundle,
  ) {}

  /** Call a graph on the tensors that it names. */
  async run(graph: string, fetch: (name: string) => Tensor): Promise<Tensors> {
    const { inputs, outputs } = this.bundle.manifest.graphs[graph];
    const feeds = Object.keys(inputs).map((name) => {
      const tensor = fetch(name);
      return [name, new this.runtime.Tensor(tensor.dtype, toArray(tensor), tensor.shape)];
    });
    try {
      const results = await (await this.session(graph)).run(Object.fromEntries(feeds));
      return new Map(
        Object.keys(outputs).map((name) => {
          const { type, dims, data } = results[OUTPUT + name];
          return [name, fromArray(type as DataType, [...dims], data as ArrayBufferView)];
        }),
      );
    } catch (error) {
      // onnxruntime-common has no error class for this.
      if (messageOf(error).includes("no available backend")) {
        throw new EngineError(
          "ONNX Runtime could not start. In a browser, check the connection, and that its .wasm " +
            "and .mjs files are served beside the script.",
          { cause: error },
        );
      }
      const remedy = this.bundle.manifest.activation.dtype === "float16" ? HALF_FLOATS : MEMORY;
      throw new BundleError(
        `ONNX Runtime cannot run the graph "${graph}": ${messageOf(error)}. ${remedy}`,
      );
    }
  }

  /** Free the sessions. The next call opens what it needs again. */
  async release(): Promise<void> {
    for (const session of this.sessions.values()) await session.release();
    this.sessions.clear();
  }

  private async session(graph: string): Promise<InferenceSession> {
    const session =
      this.sessions.get(graph) ??
      (await this.runtime.InferenceSession.create(this.bundle.graph(graph), OPTIONS));
    this.sessions.set(graph, session);
    return session;
  }
}
