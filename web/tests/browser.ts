/** A browser, a local server for it, and the steps that a person takes on the page. */

import {
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { after, type TestContext } from "node:test";
import {
  chromium,
  firefox,
  type Browser,
  type BrowserContextOptions,
  type Page,
} from "playwright-core";
import { setTimeout as sleep } from "node:timers/promises";
import type { RunRecord } from "../host/index.ts";
import { demoPhotos, folder as folderAt, kit, scratch, setting } from "./support.ts";

const TYPES: Record<string, string> = {
  ".html": "text/html",
  ".css": "text/css",
  ".js": "text/javascript",
  ".mjs": "text/javascript",
  ".wasm": "application/wasm",
};

/** The server answers 404 for these paths. */
export const withheld = new Set<string>();

export const served: string[] = [];

// The page, the test scripts, the kit and the scratch folder are served as one folder.
const server = createServer((request, response) => {
  const path = new URL(request.url!, "http://localhost").pathname.replace(/\/$/, "/index.html");
  served.push(path);
  const roots = withheld.has(path) ? [] : ["dist/page", "dist/tests", kit(), scratch];
  const file = roots.map((root) => join(root, path)).find(existsSync);
  response.writeHead(file ? 200 : 404, { "content-type": TYPES[extname(path)] ?? "text/plain" });
  response.end(file && readFileSync(file));
});
await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
server.unref();
export const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

const downloadsPath = folderAt("firefox-downloads");
const LAUNCHERS = {
  Chromium: () => chromium.launch({ executablePath: setting("CHROMIUM"), args: ["--disable-gpu"] }),
  // Playwright after 1.64 sends commands that Firefox 153 ESR lacks.
  Firefox: () =>
    firefox.launch({ channel: "moz-firefox", executablePath: setting("FIREFOX"), downloadsPath }),
};
export const BROWSERS = ["Chromium", "Firefox"] as const;
export type Options = BrowserContextOptions & { browser?: (typeof BROWSERS)[number] };

const launched: Record<string, Browser> = {};
after(() => Promise.all(Object.values(launched).map((browser) => browser.close())));

/** With storage of its own. */
export async function openPage(t: TestContext, options: Options = {}): Promise<Page> {
  const { browser = "Chromium", ...rest } = options;
  launched[browser] ??= await LAUNCHERS[browser]();
  const viewport = { width: 1100, height: 1000 };
  const context = await launched[browser].newContext({ viewport, ...rest });
  t.after(() => context.close());
  context.setDefaultTimeout(300_000);
  const page = await context.newPage();
  await page.goto(origin);
  return page;
}

export async function secondTab(first: Page): Promise<Page> {
  const page = await first.context().newPage();
  await page.goto(first.url());
  return page;
}

export function file(name: string, bytes: Uint8Array) {
  return { name, mimeType: "", buffer: Buffer.from(bytes) };
}

/** A large file reaches the browser far sooner this way. */
export function onDisk(name: string, bytes: Uint8Array): string {
  writeFileSync(join(scratch, name), bytes);
  return join(scratch, name);
}

/** Waits until the page has done all that was asked of it. */
export async function idle(page: Page): Promise<void> {
  await page.locator("body[aria-busy=false]").waitFor();
}

export async function choose(page: Page, id: string, files: Parameters<Page["setInputFiles"]>[1]) {
  await page.setInputFiles(id, files);
  await idle(page);
}

/** A bundle and photos that make for a short run. */
export async function chooseBoth(page: Page, bundle: Uint8Array = readFileSync(kit("model.gap"))) {
  await choose(page, "#bundle", onDisk("model.gap", bundle));
  await choose(page, "#photos", demoPhotos(24));
}

export async function press(page: Page, id: string): Promise<void> {
  await page.click(id);
  await idle(page);
}

export async function reload(page: Page): Promise<void> {
  await page.reload();
  await idle(page);
}

export async function useMethod(page: Page, method: string): Promise<void> {
  if (await page.isHidden("#method")) await page.click("#options summary");
  await page.selectOption("#method", method);
  await idle(page);
}

/** Every refusal that the page shows. */
export async function refusals(page: Page): Promise<string> {
  return (await page.locator("[role=alert]:visible").allTextContents()).join("\n");
}

export async function adapt(page: Page): Promise<string> {
  await press(page, "#start");
  return refusals(page);
}

/** `how` is the element to click, or another way to start it. */
export async function download(page: Page, how: string | (() => unknown), folder = scratch) {
  const start = () => (typeof how === "string" ? page.click(how) : how());
  if (page.context().browser() !== launched.Firefox) {
    const [saved] = await Promise.all([page.waitForEvent("download"), start()]);
    await saved.saveAs(join(folder, saved.suggestedFilename()));
    return join(folder, saved.suggestedFilename());
  }
  // Playwright hears of no download in Firefox.
  await start();
  for (let tries = 0; tries < 1000; tries++) {
    await sleep(100);
    const [name, unfinished] = readdirSync(downloadsPath);
    if (!name || unfinished || name.endsWith(".part")) continue;
    if (!statSync(join(downloadsPath, name)).size) continue;
    renameSync(join(downloadsPath, name), join(folder, name));
    return join(folder, name);
  }
  throw new Error("Firefox saved no file.");
}

export async function recordOf(page: Page): Promise<RunRecord> {
  return JSON.parse(readFileSync(await download(page, "#record"), "utf8"));
}

export const tile = (page: Page, row: number) => page.locator("#tiles li").nth(row);

export async function correct(page: Page, row: number, label: string): Promise<void> {
  await tile(page, row).getByRole("button").click();
  await page.selectOption("#truth", label);
  await page.click("#correct-save");
  await tile(page, row).locator(".corrected").waitFor();
  await idle(page);
}
