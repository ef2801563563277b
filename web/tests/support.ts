/** What the tests share: the demo's files, the Python host, and a browser with a local server. */

import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { extname, join } from "node:path";
import { strFromU8, strToU8, unzipSync, zipSync } from "fflate";
import { chromium } from "playwright-core";
import type { Manifest } from "../host/manifest.ts";

const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

function setting(name: string): string {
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
  return zipSync({ ...members, "manifest.json": strToU8(JSON.stringify(manifest)) }, { level: 1 });
}

/** Serves the page, the test scripts and the kit as one folder, and opens Chromium. */
export async function openBrowser() {
  const server = createServer((request, response) => {
    const path = new URL(request.url!, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const file = ["dist/page", "dist/tests", kit()]
      .map((root) => join(root, path))
      .find(existsSync);
    response.writeHead(file ? 200 : 404, { "content-type": TYPES[extname(path)] ?? "text/plain" });
    response.end(file && readFileSync(file));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  server.unref();
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const browser = await chromium.launch({
    executablePath: setting("CHROMIUM"),
    args: ["--disable-gpu"],
  });
  return { browser, origin };
}
