/** The page's results, against the command line's and the report's. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { adapt, choose, chooseBoth, download, file, idle, openPage, origin } from "./browser.ts";
import { onDisk, recordOf, reload, served, useMethod } from "./browser.ts";
import { alteredBundle, bundleThatUses, demo, demoPhotos, folder, kit } from "./support.ts";
import { python, pythonLabels, scratch, shell, textOf } from "./support.ts";

const MARKUP = `<img src=x onerror="document.title='ran'">`;
const PHONE = { viewport: { width: 360, height: 740 }, colorScheme: "dark" } as const;

/** Does as the page says, and gives the report's path. */
async function report(page: Page, name: string, options = ""): Promise<string> {
  python("-m", "zipfile", "-e", await download(page, "#all"), folder(name));
  shell(`${await page.innerText("#command")} ${options}`, folder(name));
  return join(folder(name), "report.html");
}

test("the page adapts the demo to the same labels as Python, from its own origin", async (t) => {
  const page = await openPage(t);
  const requested: string[] = [];
  page.context().on("request", (request) => requested.push(request.url()));
  await reload(page);
  await choose(page, "#bundle", demo("model.gap"));
  await choose(page, "#folder", demo("camera_roll"));
  assert.equal(await adapt(page), "");
  await page.screenshot({ path: "dist/screenshot.png" });

  const record = await recordOf(page);
  const theirRecord = JSON.parse(readFileSync(demo("adapted", "run.json"), "utf8"));
  const keys = ["outcome", "reason_code", "method", "images", "bundle_sha256"] as const;
  for (const key of keys) assert.deepEqual(record[key], theirRecord[key], key);
  assert.equal(record.outcome, "adapted");
  const ours = pythonLabels(await download(page, "#model"), demo("camera_roll"));
  const theirs = pythonLabels(demo("adapted"), demo("camera_roll"));
  const agreeing = ours.filter((label, index) => label === theirs[index]).length;
  t.diagnostic(`${agreeing} of ${theirs.length} labels agree`);
  assert.ok(agreeing >= 0.98 * theirs.length);

  const shipped = pythonLabels(demo("model.gap"), demo("camera_roll"));
  for (const [when, expected] of Object.entries({ before: shipped, after: ours })) {
    const shown = await page.locator(`.${when} .label`).allTextContents();
    assert.equal(shown.length, 48);
    // A near tie may fall the other way.
    assert.ok(shown.filter((label, index) => label !== expected[index]).length <= 1, when);
  }
  await page.check("#changed-only");
  assert.equal(await page.locator("#tiles li:not(.changed)").count(), 0);
  assert.ok(await page.locator("#tiles li.changed").count());

  assert.ok(requested.includes(`${origin}/ort-wasm-simd-threaded.wasm`));
  const elsewhere = requested.filter((url) => new URL(url).origin !== origin);
  assert.deepEqual(elsewhere, []);
});

test("after a run that keeps the model in use, the page and the report agree", async (t) => {
  const page = await openPage(t);
  await chooseBoth(page, bundleThatUses("in-use"));
  await useMethod(page, "gap");
  assert.ok(await page.isHidden("#cautions"));
  await adapt(page);
  const first = await recordOf(page);
  assert.match(await page.innerText("#cautions"), /gap replaces the model in use without/);

  await useMethod(page, "auto");
  assert.ok(await page.isHidden("#cautions"));
  await adapt(page);
  const second = await recordOf(page);
  assert.deepEqual([second.outcome, second.model_sha256], ["kept-previous", first.model_sha256]);
  assert.match(await page.innerText("#tiles li"), /Shipped.*In use.*Refused/s);
  const [figure] = (await page.innerText("#facts")).match(/labels \d+ of the 24 photos/)!;
  const text = textOf(await report(page, "kept"));
  assert.ok(text.includes(`${figure} differently from the shipped model`), figure);
  assert.match(text, /The new model is not in use/);

  for (const id of ["#model", "#record", "#predictions"]) await download(page, id, folder("loose"));
  shell("gap-edge report", folder("loose"));
  assert.ok(textOf(join(folder("loose"), "report.html")).includes(figure));
});

test("on a dark phone, page and report fit, keep words whole and start with the photos", async (t) => {
  const page = await openPage(t, PHONE);
  const names = ["desktop_computer", "Cercospora_leaf_spot Gray_leaf_spot", "paper_notebook"];
  const bundle = bundleThatUses("adapted", (manifest) => {
    manifest.classes = manifest.classes.map((digit, at) => `${names[at % 3]}_${digit}`);
  });
  await chooseBoth(page, bundle);
  await choose(page, "#photos", file("empty.jpg", new Uint8Array()));
  await useMethod(page, "gap");
  await adapt(page);
  const skipped = (await page.locator("#skipped-count").boundingBox())!;
  assert.ok(skipped.y < (await page.locator("#tiles").boundingBox())!.y);
  assert.deepEqual(await layoutOf(page), { overflows: false, brokenWords: [], dark: true });

  await report(page, "phone", `--embed-photos "${demo("camera_roll")}"`);
  await page.goto(`${origin}/phone/report.html`);
  assert.deepEqual(await layoutOf(page), { overflows: false, brokenWords: [], dark: true });
  for (const part of ["#changes .cards img", "a[href='#skipped']"]) {
    const { y } = (await page.locator(part).first().boundingBox())!;
    assert.ok(y < 1.2 * PHONE.viewport.height, `${part} starts at ${y}`);
  }
});

function layoutOf(page: Page) {
  return page.evaluate(() => {
    const brokenWords = [];
    for (const name of document.querySelectorAll("bdi:not(.file *)")) {
      for (const text of name.childNodes) {
        for (const { 0: word, index } of text.textContent!.matchAll(/[a-z]+/gi)) {
          const range = new Range();
          range.setStart(text, index);
          range.setEnd(text, index + word.length);
          if (range.getClientRects().length > 1) brokenWords.push(word);
        }
      }
    }
    const [red] = getComputedStyle(document.body).backgroundColor.match(/\d+/)!;
    const overflows = document.documentElement.scrollWidth > innerWidth;
    return { overflows, brokenWords, dark: Number(red) < 64 };
  });
}

test("the focus follows the keyboard from button to button", async (t) => {
  const page = await openPage(t);
  await chooseBoth(page);
  await choose(page, "#photos", demoPhotos(50));
  const focusAfter = async (id: string) => {
    await page.press(id, "Enter");
    await idle(page);
    return page.evaluate(
      () => document.activeElement!.id || document.activeElement!.getAttribute("title"),
    );
  };
  await page.press("#start", "Enter");
  await page.locator("#stop:focus, #outcome:focus").waitFor();
  await idle(page);
  assert.equal(await page.locator("#outcome:focus").count(), 1);
  assert.equal(await focusAfter("#more"), "0048.png");
  assert.equal(await focusAfter("#photos-clear"), "photos");
  assert.equal(await focusAfter("#start"), "start");
});

test("names stay text, and photos that cannot be decoded are listed", async (t) => {
  const page = await openPage(t);
  const bundle = alteredBundle(
    (manifest) => (manifest.classes = manifest.classes.map((name) => MARKUP + name)),
  );
  const jpeg = readFileSync(kit("photos", "sideways.jpg"));
  const huge = join(scratch, "huge.jpg");
  python("-c", "import sys, PIL.Image as I; I.new('L', (5000, 4000)).save(sys.argv[1])", huge);
  await choose(page, "#bundle", onDisk(MARKUP, bundle));
  await choose(page, "#photos", demoPhotos(24));
  await choose(page, "#photos", [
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
  assert.equal(await page.locator("#tiles li").count(), 25);
  assert.equal(await page.locator("#tiles .name").last().textContent(), `${MARKUP}.png`);
  assert.ok((await page.locator(".before .label").first().textContent())!.startsWith(MARKUP));
  assert.equal(await page.locator("img[src=x]").count(), 0);
});

test("several workers read a roll to the same model as one does", async (t) => {
  const bundle = onDisk("adopting.gap", bundleThatUses("adapted"));
  const runs = [];
  for (const cores of [1, 2]) {
    const page = await openPage(t);
    await page.context().route("**/worker.js", async (route) => {
      const script = await (await route.fetch()).text();
      const body = `Object.defineProperty(navigator, "hardwareConcurrency", { value: ${cores} });`;
      await route.fulfill({ contentType: "text/javascript", body: body + script });
    });
    await choose(page, "#bundle", bundle);
    await choose(page, "#photos", [...demoPhotos(90), onDisk("torn.png", new Uint8Array(9))]);
    served.length = 0;
    assert.equal(await adapt(page), "");
    const { images, skipped, model_sha256 } = await recordOf(page);
    const workers = served.filter((path) => path === "/worker.js").length;
    assert.deepEqual([workers, images, skipped.length], [cores === 1 ? 1 : 3, 90, 1]);
    runs.push(model_sha256);
  }
  assert.equal(runs[0], runs[1]);
});
