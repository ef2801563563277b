/** Just enough of ONNX's protobuf encoding to append weights to a model and to read them back. */

import { strFromU8, strToU8 } from "fflate";
import { concatenate, type Tensor } from "./tensors.ts";

const DATA_TYPES = { float32: 1, uint8: 2, int8: 3, int32: 6, int64: 7, bool: 9, float16: 10 };

// Field numbers from onnx.proto.
const MODEL = { graph: 7, metadata: 14 };
const GRAPH = { node: 1, initializer: 5 };
const NODE = { attribute: 5 };
const ATTRIBUTE = { tensor: 5 };
const TENSOR = { dims: 1, type: 2, name: 8, data: 9 };
const ENTRY = { key: 1, value: 2 };

/** For each kind of message: the fields that could name a file, and the fields to look inside. */
const RULES: Record<string, { forbidden: number[]; children: Record<number, string> }> = {
  model: { forbidden: [20, 25], children: { [MODEL.graph]: "graph" } },
  graph: { forbidden: [15], children: { [GRAPH.node]: "node", [GRAPH.initializer]: "tensor" } },
  node: { forbidden: [7], children: { [NODE.attribute]: "attribute" } },
  attribute: { forbidden: [6, 10, 11, 22, 23], children: { [ATTRIBUTE.tensor]: "tensor" } },
  tensor: { forbidden: [13, 14], children: {} },
};

/** The bytes that add one weight to the model that they follow. */
export function initializer(name: string, { dtype, shape, bytes }: Tensor): Uint8Array {
  const tensor = [
    ...shape.map((size) => number(TENSOR.dims, size)),
    number(TENSOR.type, DATA_TYPES[dtype]),
    message(TENSOR.name, strToU8(name)),
    message(TENSOR.data, bytes),
  ];
  return message(MODEL.graph, message(GRAPH.initializer, ...tensor));
}

/** The bytes that add one entry of metadata to the model that they follow. */
export function metadata(key: string, value: string): Uint8Array {
  const entry = [message(ENTRY.key, strToU8(key)), message(ENTRY.value, strToU8(value))];
  return message(MODEL.metadata, ...entry);
}

export function readMetadata(model: Uint8Array): Map<string, string> {
  const entries = messages(model, MODEL.metadata);
  return new Map(entries.map((entry) => [text(entry, ENTRY.key), text(entry, ENTRY.value)]));
}

export function readInitializers(model: Uint8Array): Map<string, Uint8Array | undefined> {
  const tensors = messages(model, MODEL.graph).flatMap((graph) =>
    messages(graph, GRAPH.initializer),
  );
  return new Map(tensors.map((each) => [text(each, TENSOR.name), messages(each, TENSOR.data)[0]]));
}

/** Refuse a model that could make ONNX Runtime read another file. */
export function requireSelfContained(content: Uint8Array, kind = "model"): void {
  const { forbidden, children } = RULES[kind];
  for (const [field, value] of fields(content)) {
    const isNumber = typeof value === "number";
    if (forbidden.includes(field) && (isNumber ? value : value.length)) {
      throw new Error("a graph is not self-contained, standard ONNX");
    }
    if (field in children && !isNumber) requireSelfContained(value, children[field]);
  }
}

function varint(value: number): number[] {
  return value < 128 ? [value] : [(value % 128) + 128, ...varint(Math.floor(value / 128))];
}

function number(field: number, value: number): Uint8Array {
  return Uint8Array.of(...varint(field * 8), ...varint(value));
}

function message(field: number, ...parts: Uint8Array[]): Uint8Array {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  return concatenate([Uint8Array.of(...varint(field * 8 + 2), ...varint(length)), ...parts]);
}

function* fields(content: Uint8Array): Generator<[number, number | Uint8Array]> {
  let at = 0;
  const readVarint = () => {
    for (let value = 0, shift = 0; shift < 70 && at < content.length; shift += 7) {
      value += (content[at] & 127) * 2 ** shift;
      if (content[at++] < 128) return value;
    }
    throw new Error("a graph is not valid ONNX");
  };
  while (at < content.length) {
    const key = readVarint();
    const [field, encoding] = [key >>> 3, key & 7];
    if (key >= 2 ** 32 || ![0, 1, 2, 5].includes(encoding)) {
      throw new Error("a graph is not valid ONNX");
    }
    if (encoding === 0) {
      yield [field, readVarint()];
      continue;
    }
    const length = encoding === 2 ? readVarint() : encoding === 1 ? 8 : 4;
    if (at + length > content.length) throw new Error("a graph is cut short");
    yield [field, content.subarray(at, (at += length))];
  }
}

function messages(content: Uint8Array, wanted: number): Uint8Array[] {
  return [...fields(content)].flatMap(([field, value]) =>
    field === wanted && typeof value !== "number" ? [value] : [],
  );
}

function text(content: Uint8Array, field: number): string {
  return strFromU8(concatenate(messages(content, field)));
}
