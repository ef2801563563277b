/** What the tests share: the demo's files and the Python host. */

import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { strFromU8, strToU8, unzipSync, zipSync } from "fflate";
import type { Manifest, Verdict } from "../host/manifest.ts";

export function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set. Run the tests with scripts/test-web.`);
  return value;
}

export const demo = (...parts: string[]) => join(setting("GAP_EDGE_DEMO"), ...parts);
export const kit = (...parts: string[]) => join(setting("GAP_EDGE_KIT"), ...parts);

export const scratch = mkdtempSync(join(tmpdir(), "gap-edge-web-"));
process.on("exit", () => rmSync(scratch, { recursive: true }));

export function python(...args: string[]): string {
  return execFileSync(setting("PYTHON"), args, {
    encoding: "utf8",
    maxBuffer: 2 ** 26,
    stdio: "pipe",
  });
}

/** Runs shell commands, in which `gap-edge` is the Python host. */
export function shell(script: string, cwd: string): string {
  const defined = script.replaceAll(/^gap-edge /gm, '"$PYTHON" -m gap_edge ');
  return execFileSync("sh", ["-ec", defined], { cwd, encoding: "utf8", stdio: "pipe" });
}

export function folder(...parts: string[]): string {
  mkdirSync(join(scratch, ...parts), { recursive: true });
  return join(scratch, ...parts);
}

/** The demo's first photos. */
export function demoPhotos(count: number): string[] {
  const names = readdirSync(demo("camera_roll")).sort().slice(0, count);
  return names.map((name) => demo("camera_roll", name));
}

/** The words of an HTML page. */
export function textOf(path: string): string {
  return readFileSync(path, "utf8")
    .replaceAll(/<[^>]*>/g, "")
    .replaceAll(/\s+/g, " ");
}

/** The Python host's label for each photo, in order. */
export function pythonLabels(model: string, photos: string): string[] {
  const lines = python("-m", "gap_edge", "predict", "--json", "--model", model, "--images", photos);
  return lines
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).label);
}

/** The kit's bundle, with a change to its manifest or members. */
export function alteredBundle(
  alter: (manifest: Manifest, members: Record<string, Uint8Array>) => unknown,
) {
  const members = unzipSync(readFileSync(kit("model.gap")));
  const manifest = JSON.parse(strFromU8(members["manifest.json"]));
  alter(manifest, members);
  return zipSync({ ...members, "manifest.json": strToU8(JSON.stringify(manifest)) }, { level: 0 });
}

/** The kit's bundle, in which every run of `auto` ends with this use. */
export function bundleThatUses(use: Verdict["use"], alter?: (manifest: Manifest) => unknown) {
  return alteredBundle((manifest) => {
    for (const verdict of manifest.methods.auto.verdicts) verdict.use = use;
    alter?.(manifest);
  });
}
