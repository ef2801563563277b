import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import type { Page } from "playwright-core";
import { alteredBundle, demo, kit, openBrowser, python, pythonLabels, scratch } from "./support.ts";

const { browser, origin } = await openBrowser();
after(() => browser.close());

const MARKUP = `<img src=x onerror="document.title='ran'">`;
const file = (name: string, bytes: Uint8Array) => ({
  name,
  mimeType: "",
  buffer: Buffer.from(bytes),
});
const somePhotos = readdirSync(demo("camera_roll"))
  .slice(0, 24)
  .map((name) => file(name, readFileSync(demo("camera_roll", name))));

async function openPage(): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1100, height: 1000 } });
  page.setDefaultTimeout(60_000);
  await page.goto(origin);
  return page;
}

/** Gives the error that the page shows, if any. */
async function adapt(page: Page): Promise<string> {
  await page.click("#start");
  await page.locator("#result:visible, #error:visible").waitFor({ timeout: 900_000 });
  return (await page.isVisible("#error")) ? page.innerText("#error") : "";
}

async function download(page: Page, id: string): Promise<string> {
  const [saved] = await Promise.all([page.waitForEvent("download"), page.click(id)]);
  const path = join(scratch, "adapted", saved.suggestedFilename());
  await saved.saveAs(path);
  return path;
}

test("the page adapts the demo to the same labels as Python, from its own origin", async (t) => {
  const page = await openPage();
  const requested: string[] = [];
  page.context().on("request", (request) => requested.push(request.url()));
  await page.reload();
  await page.setInputFiles("#bundle", demo("model.gap"));
  await page.setInputFiles("#folder", demo("camera_roll"));
  assert.equal(await adapt(page), "");
  await page.screenshot({ path: "dist/screenshot.png" });

  const record = JSON.parse(readFileSync(await download(page, "#record"), "utf8"));
  const theirRecord = JSON.parse(readFileSync(demo("adapted", "run.json"), "utf8"));
  for (const key of ["outcome", "reason_code", "method", "images", "bundle_sha256"]) {
    assert.equal(record[key], theirRecord[key], key);
  }
  assert.equal(record.outcome, "adapted");
  const ours = pythonLabels(await download(page, "#model"), demo("camera_roll"));
  const theirs = pythonLabels(demo("adapted"), demo("camera_roll"));
  const agreeing = ours.filter((label, index) => label === theirs[index]).length;
  t.diagnostic(
    `${agreeing} of ${theirs.length} labels agree, after ${record.seconds.toFixed(1)} s`,
  );
  assert.ok(agreeing >= 0.98 * theirs.length);
  assert.match(
    python("-m", "gap_edge", "inspect", "--json", join(scratch, "adapted")),
    /"adapted"/,
  );

  // The page labels half-precision activations, so a near tie may fall the other way.
  const shipped = pythonLabels(demo("model.gap"), demo("camera_roll"));
  for (const [when, expected] of [
    ["before", shipped],
    ["after", ours],
  ] as const) {
    const shown = await page.locator(`.${when} .label`).allTextContents();
    assert.equal(shown.length, 48);
    assert.ok(shown.filter((label, index) => label !== expected[index]).length <= 1, when);
  }
  await page.check("#changed-only");
  assert.equal(await page.locator("#tiles li:not(.changed)").count(), 0);
  assert.ok(await page.locator("#tiles li.changed").count());

  assert.ok(requested.includes(`${origin}/ort-wasm-simd-threaded.wasm`));
  assert.deepEqual(
    requested.filter((url) => new URL(url).origin !== origin),
    [],
  );
  await page.close();
});

test("the page answers while it adapts, and stops when asked", async () => {
  const page = await openPage();
  const endless = alteredBundle((manifest) => (manifest.methods.gap.epochs = 10_000));
  await page.setInputFiles("#bundle", file("model.gap", endless));
  await page.setInputFiles("#photos", somePhotos);
  await page.click("summary");
  await page.selectOption("#method", "gap");
  await page.click("#start");
  await page.getByText("Adapting:").waitFor();
  await page.click("#stop");
  assert.equal(await page.innerText("#status"), "Stopped.");
  assert.ok((await page.isEnabled("#start")) && (await page.isHidden("#result")));
  await page.close();
});

test("names stay text, and photos that cannot be decoded are listed", async () => {
  const page = await openPage();
  const bundle = alteredBundle(
    (manifest) => (manifest.classes = manifest.classes.map((name) => MARKUP + name)),
  );
  const jpeg = readFileSync(kit("photos", "sideways.jpg"));
  const huge = join(scratch, "huge.jpg");
  python("-c", "import sys, PIL.Image as I; I.new('L', (5000, 4000)).save(sys.argv[1])", huge);
  await page.setInputFiles("#bundle", file(MARKUP, bundle));
  await page.setInputFiles("#photos", [
    ...somePhotos,
    file(`${MARKUP}.png`, readFileSync(huge)),
    file(`${MARKUP}.jpg`, Buffer.from("no photo")),
    file("cut.jpg", jpeg.subarray(0, jpeg.length / 2)),
    file("empty.png", new Uint8Array()),
    file(".DS_Store", jpeg),
  ]);
  assert.equal(await adapt(page), "");

  const skipped = await page.locator("#skipped li").allTextContents();
  assert.deepEqual(
    skipped.map((line) => line.split(":")[0]),
    [`${MARKUP}.jpg`, "cut.jpg", "empty.png"],
  );
  assert.equal(await page.locator("#tiles li").count(), somePhotos.length + 1);
  assert.equal(await page.locator("#tiles .name").last().textContent(), `${MARKUP}.png`);
  assert.ok((await page.locator(".after .label").first().textContent())!.startsWith(MARKUP));
  assert.equal(await page.locator("img[src=x]").count(), 0);
  await page.close();
});

test("a wrong bundle and too few photos each get a message with the remedy", async () => {
  const page = await openPage();
  await page.setInputFiles("#bundle", somePhotos[0]);
  await page.setInputFiles("#photos", somePhotos.slice(0, 2));
  assert.match(await adapt(page), /not a usable gap-edge bundle.*gap-edge export/);
  await page.setInputFiles("#bundle", demo("model.gap"));
  assert.match(await adapt(page), /at least \d+ photos, and there are 2 to use. Add more/);
  await page.close();
});
