/** Pillow's antialiased resampling, in its fixed-point arithmetic, rows first. */

import type { Preprocessing } from "./manifest.ts";

type Interpolation = Preprocessing["interpolation"];

/** Opaque RGBA in rows from the top, like a canvas's ImageData. Alpha is not read. */
export interface Pixels {
  width: number;
  height: number;
  data: Uint8Array | Uint8ClampedArray;
}

/** One axis: scale it to `scaled` pixels, and keep `length` of them from `offset`. */
export interface Window {
  scaled: number;
  offset: number;
  length: number;
}

/** The source pixels behind one output pixel. With no weights it is black. */
interface Taps {
  first: number;
  weights: number[];
}

const BITS = 22;
const sinc = (x: number) => (x === 0 ? 1 : Math.sin(Math.PI * x) / (Math.PI * x));
const cubic = (x: number) =>
  x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;

const FILTERS: Record<Exclude<Interpolation, "nearest">, [number, (x: number) => number]> = {
  box: [0.5, (x) => (x > -0.5 && x <= 0.5 ? 1 : 0)],
  bilinear: [1, (x) => Math.max(0, 1 - Math.abs(x))],
  hamming: [1, (x) => (Math.abs(x) < 1 ? sinc(x) * (0.54 + 0.46 * Math.cos(Math.PI * x)) : 0)],
  bicubic: [2, (x) => cubic(Math.abs(x))],
  lanczos: [3, (x) => (Math.abs(x) < 3 ? sinc(x) * sinc(x / 3) : 0)],
};

/** Only the pixels inside the windows are computed, so a long strip costs no more than a photo. */
export function resample(image: Pixels, across: Window, down: Window, by: Interpolation): Pixels {
  const narrowed = resampleAndTranspose(image, tapsOf(image.width, across, by));
  return resampleAndTranspose(narrowed, tapsOf(image.height, down, by));
}

function tapsOf(side: number, { scaled, offset, length }: Window, by: Interpolation): Taps[] {
  const scale = side / scaled;
  // For `nearest`, Pillow adds the scale up pixel by pixel, and the sum's rounding decides ties.
  let [summed, sum] = [0, scale / 2];
  return Array.from({ length }, (_, index) => {
    const place = offset + index;
    if (place < 0 || place >= scaled) return { first: 0, weights: [] };
    if (by !== "nearest") return filterTaps((place + 0.5) * scale, scale, side, ...FILTERS[by]);
    for (; summed < place; summed++) sum += scale;
    return { first: Math.floor(sum), weights: [1 << BITS] };
  });
}

function filterTaps(
  centre: number,
  scale: number,
  side: number,
  radius: number,
  filter: (x: number) => number,
): Taps {
  const spread = Math.max(scale, 1);
  const first = Math.max(0, Math.trunc(centre - radius * spread + 0.5));
  const end = Math.min(side, Math.trunc(centre + radius * spread + 0.5));
  const weights = Array.from({ length: end - first }, (_, tap) =>
    filter((first + tap - centre + 0.5) * (1 / spread)),
  );
  const total = weights.reduce((a, b) => a + b, 0);
  const fixed = (x: number) => Math.trunc(x * (1 << BITS) + Math.sign(x) / 2) | 0;
  return { first, weights: weights.map((weight) => fixed(weight / total)) };
}

/** Resample each row and write it as a column, so that a second call does the other axis. */
function resampleAndTranspose({ width, height, data }: Pixels, taps: Taps[]): Pixels {
  const result = new Uint8ClampedArray(4 * height * taps.length);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < taps.length; x++) {
      const { first, weights } = taps[x];
      let red = 1 << (BITS - 1);
      let green = red;
      let blue = red;
      for (let tap = 0, from = 4 * (y * width + first); tap < weights.length; tap++, from += 4) {
        red += data[from] * weights[tap];
        green += data[from + 1] * weights[tap];
        blue += data[from + 2] * weights[tap];
      }
      const to = 4 * (x * height + y);
      result[to] = red >> BITS;
      result[to + 1] = green >> BITS;
      result[to + 2] = blue >> BITS;
    }
  }
  return { width: height, height: taps.length, data: result };
}
