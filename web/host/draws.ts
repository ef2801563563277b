/** The random generator. It has no state, so every host draws the same. */

import { strToU8 } from "fflate";

const GOLDEN_RATIO = 0x9e3779b9;

/** The 32-bit key of one stream. */
export function key(name: string, ...words: number[]): number {
  return [...words, ...strToU8(name)].reduce((state, word) => mix(state + word + GOLDEN_RATIO), 0);
}

/** Numbers strictly between 0 and 1, from place `start` of the stream. */
export function uniform(key: number, count: number, start = 0): Float32Array {
  return new Float32Array(count).map((_, at) => ((bits(key, start + at) >>> 9) + 0.5) / 2 ** 23);
}

/** A permutation of 0 to count - 1. */
export function shuffle(key: number, count: number): number[] {
  const words = Array.from({ length: count }, (_, place) => bits(key, place));
  return [...words.keys()].sort((a, b) => words[a] - words[b]);
}

function bits(key: number, place: number): number {
  return mix(mix(place + key) ^ key);
}

/** MurmurHash3's 32-bit finalizer. Its operators wrap `x` to 32 bits. */
function mix(x: number): number {
  x = Math.imul(x ^ (x >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return (x ^ (x >>> 16)) >>> 0;
}
