/** The page loses no result and no choice, until it is told to. */

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { adapt, choose, chooseBoth, idle, onDisk, openPage, press } from "./browser.ts";
import { recordOf, refusals, reload, useMethod } from "./browser.ts";
import { alteredBundle, demoPhotos } from "./support.ts";

const lasting = (epochs: number) => alteredBundle(({ methods }) => (methods.gap.epochs = epochs));

async function storedCounts(page: Page): Promise<number[]> {
  return page.evaluate(async () => {
    const resultOf = <Value>(request: IDBRequest<Value>) =>
      new Promise<Value>((resolve) => (request.onsuccess = () => resolve(request.result)));
    const database = await resultOf(indexedDB.open("gap-edge"));
    const count = (name: string) => resultOf(database.transaction(name).objectStore(name).count());
    return Promise.all([...database.objectStoreNames].map(count));
  });
}

test("choices and a result outlast a reload and a stopped run, until they are erased", async (t) => {
  const page = await openPage(t);
  await chooseBoth(page);
  await reload(page);
  assert.equal(await adapt(page), "");
  const finished = await recordOf(page);

  await choose(page, "#bundle", onDisk("endless.gap", lasting(10_000)));
  await useMethod(page, "gap");
  await page.click("#start");
  await page.getByText("Adapting:").waitFor();
  await page.press("#stop:focus", "Enter");
  await idle(page);
  assert.equal(await page.innerText("#status"), "Stopped.");
  assert.equal(await page.locator("#start:focus").count(), 1);
  await reload(page);
  assert.deepEqual(await recordOf(page), finished);
  assert.equal(await page.locator("#tiles img[src]").count(), 24);
  assert.match(await page.innerText("#choices"), /endless\.gap.*24 photos/s);
  assert.equal(await page.inputValue("#method"), "gap");

  page.on("dialog", (dialog) => dialog.accept());
  await press(page, "#erase");
  assert.deepEqual(await storedCounts(page), [0, 0, 0]);
  assert.ok(await page.isHidden("#result"));
  assert.equal(await page.innerText("#lacks"), "Choose a bundle and some photos.");
});

test("a run goes on after a reload, and ends as an unbroken one does", async (t) => {
  const page = await openPage(t);
  await chooseBoth(page, lasting(40));
  await useMethod(page, "gap");
  await page.click("#start");
  await page.getByText(/Adapting: [1-9]\d%/).waitFor();
  await reload(page);
  assert.match(await page.innerText("#start"), /Go on from \d+%/);
  assert.equal(await adapt(page), "");
  const resumed = await recordOf(page);
  assert.deepEqual(resumed.notes, ["The run went on from where it had stopped."]);

  await adapt(page);
  const unbroken = await recordOf(page);
  assert.notEqual(unbroken.run_id, resumed.run_id);
  assert.deepEqual(
    [unbroken.model_sha256, unbroken.curves],
    [resumed.model_sha256, resumed.curves],
  );
});

test("with its storage full, the page says so and still gives its result", async (t) => {
  const page = await openPage(t);
  await page.evaluate(() => {
    IDBObjectStore.prototype.put = () => {
      throw new DOMException("", "QuotaExceededError");
    };
  });
  await chooseBoth(page);
  await choose(page, "#photos", demoPhotos(30));
  await adapt(page);
  assert.match(await refusals(page), /^This browser's storage is full, so a reload may lose/);
  assert.equal((await recordOf(page)).images, 30);
});
