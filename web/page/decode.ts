/** From a photo's file to upright, opaque sRGB pixels, with the browser's own decoders. */

import { InputError, type Pixels } from "../host/index.ts";

const MAX_FILE_BYTES = 512_000_000;
// Phone browsers refuse a larger canvas.
const MAX_CANVAS_PIXELS = 16_000_000;

export async function decode(file: Blob): Promise<Pixels> {
  if (file.size === 0) throw new InputError("the file is empty");
  if (/^(video|audio|text)\//.test(file.type)) throw new InputError("not a photo");
  if (file.size > MAX_FILE_BYTES) throw new InputError("the file is past the limit of 512 MB");
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new InputError("damaged, or in a format that this browser cannot decode");
  });
  try {
    const scale = Math.min(1, Math.sqrt(MAX_CANVAS_PIXELS / (bitmap.width * bitmap.height)));
    const [width, height] = [Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale)];
    const canvas = new OffscreenCanvas(width, height).getContext("2d", {
      willReadFrequently: true,
    })!;
    canvas.fillStyle = "white";
    canvas.fillRect(0, 0, width, height);
    canvas.imageSmoothingQuality = "high";
    canvas.drawImage(bitmap, 0, 0, width, height);
    return canvas.getImageData(0, 0, width, height);
  } finally {
    bitmap.close();
  }
}
