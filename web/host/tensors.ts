/** Tensors as bytes, so that one code path moves every type. */

import type { DataType, Layout } from "./manifest.ts";

export interface Tensor extends Layout {
  bytes: Uint8Array;
}

export type Tensors = Map<string, Tensor>;

/** float16 is only ever moved, so its bits will do. */
const ARRAYS = {
  float32: Float32Array,
  float16: Uint16Array,
  int64: BigInt64Array,
  int32: Int32Array,
  int8: Int8Array,
  uint8: Uint8Array,
  bool: Uint8Array,
};

export function count(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

export function byteLength({ dtype, shape }: Layout): number {
  return count(shape) * ARRAYS[dtype].BYTES_PER_ELEMENT;
}

export function zeros({ dtype, shape }: Layout): Tensor {
  return { dtype, shape, bytes: new Uint8Array(byteLength({ dtype, shape })) };
}

/** A copy, because a typed array needs an alignment that a file does not give. */
export function fromBytes({ dtype, shape }: Layout, bytes: Uint8Array): Tensor {
  return { dtype, shape, bytes: new Uint8Array(bytes) };
}

export function fromArray(dtype: DataType, shape: number[], values: ArrayBufferView): Tensor {
  return {
    dtype,
    shape,
    bytes: new Uint8Array(values.buffer, values.byteOffset, values.byteLength),
  };
}

export function fromNumbers(dtype: DataType, shape: number[], values: readonly number[]): Tensor {
  const array = dtype === "int64" ? BigInt64Array.from(values, BigInt) : ARRAYS[dtype].from(values);
  return fromArray(dtype, shape, array);
}

export function toArray({ dtype, shape, bytes }: Tensor) {
  return new ARRAYS[dtype](bytes.buffer as ArrayBuffer, bytes.byteOffset, count(shape));
}

export function toNumbers(tensor: Tensor): number[] {
  const values = Array.from<number | bigint, number>(toArray(tensor), Number);
  return tensor.dtype === "float16" ? values.map(halfToNumber) : values;
}

export function scalar(tensor: Tensor): number {
  return toNumbers(tensor)[0];
}

/** Rows of one layout, as a batch. */
export function stack({ dtype, shape }: Layout, rows: readonly Uint8Array[]): Tensor {
  return { dtype, shape: [rows.length, ...shape], bytes: concatenate(rows) };
}

export function concatenate(parts: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  let at = 0;
  for (const part of parts) {
    whole.set(part, at);
    at += part.length;
  }
  return whole;
}

function halfToNumber(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, bits & 1023];
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1024 + fraction) * 2 ** (exponent - 25) : fraction * 2 ** -24);
}
