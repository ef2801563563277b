import assert from "node:assert/strict";
import { test } from "node:test";
import type { Check } from "../host/index.ts";
import { openBrowser } from "./support.ts";

test("the host passes the conformance kit in Chromium", async (t) => {
  const { browser, origin } = await openBrowser();
  t.after(() => browser.close());
  const page = await browser.newPage();
  await page.goto(origin);
  const checks = await page.evaluate<Check[]>(
    `import("/kit-in-browser.js").then((m) => m.checks())`,
  );

  assert.deepEqual(
    checks.filter(({ error, tolerance }) => !(error <= tolerance)),
    [],
  );
  assert.ok(checks.some(({ name }) => name.includes("gradient/")));
  const used = ({ error, tolerance }: Check) => (error ? error / tolerance : 0);
  for (const kind of [/^photos/, /^activations/, /^run/]) {
    const [worst] = checks.filter(({ name }) => kind.test(name)).sort((a, b) => used(b) - used(a));
    t.diagnostic(`${worst.name} used ${(100 * used(worst)).toFixed(1)}% of its tolerance`);
  }
  t.diagnostic(`${checks.length} checks`);
});
