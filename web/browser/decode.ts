/** From a photo's file to upright, opaque sRGB pixels, with the browser's own decoders. */

import { InputError } from "../host/errors.ts";
import { withoutOrientation } from "./webp.ts";

const MAX_FILE_BYTES = 512_000_000;
// Phone browsers refuse a larger canvas.
const MAX_CANVAS_PIXELS = 16_000_000;

/** For each EXIF orientation, where the stored x and y axes point once the picture is upright. */
const AXES: Record<number, [number, number, number, number]> = {
  1: [1, 0, 0, 1],
  2: [-1, 0, 0, 1],
  3: [-1, 0, 0, -1],
  4: [1, 0, 0, -1],
  5: [0, 1, 1, 0],
  6: [0, 1, -1, 0],
  7: [0, -1, -1, 0],
  8: [0, -1, 1, 0],
};

/** Throws an InputError, whose message is the reason to skip the photo. */
export async function decode(file: Blob): Promise<ImageData> {
  if (file.size > MAX_FILE_BYTES) throw new InputError("the file is past the limit of 512 MB");
  const [stored, orientation] = await withoutOrientation(file).catch(() => {
    throw new InputError("the file was moved, changed or removed after it was chosen");
  });
  if (file.size === 0) throw new InputError("the file is empty");
  const bitmap = await createImageBitmap(stored).catch(() => {
    throw new InputError("damaged, or in a format that this browser cannot decode");
  });
  const axes = AXES[orientation] ?? AXES[1];
  const picture = draw(bitmap, axes);
  return isInvisible(picture) ? draw(await withoutAlpha(stored), axes) : onWhite(picture);
}

/** Some renderers leave alpha at zero everywhere, and mean nothing by it. */
function isInvisible({ data }: ImageData): boolean {
  return data.every((value, at) => at % 4 < 3 || value === 0);
}

/** A canvas forgets the colour of a transparent pixel, and a video frame does not. */
async function withoutAlpha(file: Blob): Promise<ImageBitmap> {
  const bitmap = await createImageBitmap(file, { premultiplyAlpha: "none" });
  const picture = new ImageData(bitmap.width, bitmap.height);
  const frame = new VideoFrame(bitmap, { timestamp: 0 });
  bitmap.close();
  const bgr = frame.format!.startsWith("BGR");
  await frame.copyTo(picture.data).finally(() => frame.close());
  const { data } = picture;
  for (let at = 0; at < data.length; at += 4) {
    if (bgr) [data[at], data[at + 2]] = [data[at + 2], data[at]];
    data[at + 3] = 255;
  }
  return createImageBitmap(picture);
}

function onWhite(picture: ImageData): ImageData {
  const { data } = picture;
  for (let at = 0; at < data.length; at += 4) {
    const cover = data[at + 3] / 255;
    if (cover === 1) continue;
    for (let each = at; each < at + 3; each++) data[each] = 255 - cover * (255 - data[each]);
    data[at + 3] = 255;
  }
  return picture;
}

/** Closes the bitmap. */
function draw(bitmap: ImageBitmap, axes: (typeof AXES)[number]): ImageData {
  const scale = Math.min(1, Math.sqrt(MAX_CANVAS_PIXELS / (bitmap.width * bitmap.height)));
  const [across, down] = [Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale)];
  const [width, height] = axes[0] ? [across, down] : [down, across];
  const canvas = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true })!;
  canvas.imageSmoothingQuality = "high";
  canvas.setTransform(...axes, width / 2, height / 2);
  canvas.drawImage(bitmap, -across / 2, -down / 2, across, down);
  bitmap.close();
  return canvas.getImageData(0, 0, width, height);
}
