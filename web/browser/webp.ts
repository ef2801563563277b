/** Browsers disagree on whether a WebP's EXIF orientation applies, so it is applied here. */

const RIFF_HEADER = 12;
const CHUNK_HEADER = 8;
const ORIENTATION_TAG = 0x112;

/** The file with any WebP orientation undone, and that orientation, from 1 to 8. */
export async function withoutOrientation(file: Blob): Promise<[Blob, number]> {
  const start = new Uint8Array(await file.slice(0, RIFF_HEADER).arrayBuffer());
  if (!/^RIFF....WEBP$/s.test(String.fromCharCode(...start))) return [file, 1];
  const bytes = new Uint8Array(await file.arrayBuffer());
  try {
    const orientation = takeOrientation(exifOf(bytes));
    return [new Blob([bytes]), orientation];
  } catch {
    return [file, 1]; // Viewers show a photo whose EXIF block is missing or damaged.
  }
}

function exifOf(bytes: Uint8Array): DataView {
  const file = new DataView(bytes.buffer);
  const says = (at: number, text: string) =>
    String.fromCharCode(...bytes.subarray(at, at + text.length)) === text;
  let at = RIFF_HEADER;
  while (!says(at, "EXIF")) at += CHUNK_HEADER + 2 * Math.ceil(file.getUint32(at + 4, true) / 2);
  at += CHUNK_HEADER;
  // Some writers keep the heading that the block has in a JPEG.
  return new DataView(bytes.buffer, says(at, "Exif\0\0") ? at + 6 : at);
}

function takeOrientation(exif: DataView): number {
  const littleEndian = exif.getUint8(0) === "I".charCodeAt(0);
  const directory = exif.getUint32(4, littleEndian);
  for (let index = 0; index < exif.getUint16(directory, littleEndian); index++) {
    const entry = directory + 2 + 12 * index;
    if (exif.getUint16(entry, littleEndian) !== ORIENTATION_TAG) continue;
    const orientation = exif.getUint16(entry + 8, littleEndian);
    exif.setUint16(entry + 8, 1, littleEndian);
    return orientation;
  }
  return 1;
}
