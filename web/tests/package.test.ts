/** The packed package in an empty project, with the manual's examples as they are written. */

import assert from "node:assert/strict";
import { copyFileSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { before, test } from "node:test";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };
import { openPage, origin } from "./browser.ts";
import { demo, demoPhotos, folder, kit, shell, textOf } from "./support.ts";

const manual = readFileSync("../docs/browser.md", "utf8");
const project = folder("project");

/** The manual's block of code that starts so. */
function example(start: string): string {
  const blocks = [...manual.matchAll(/^```\w+\n(.*?)^```/gms)].map(([, code]) => code);
  return blocks.find((code) => code.startsWith(start)) ?? assert.fail(`No example: ${start}`);
}

before(() => {
  shell(`npm pack --silent --pack-destination "${folder("path", "to", "web")}"`, ".");
  const install = example("npm install").replace("path/to", folder("path", "to"));
  shell(`echo '{ "type": "module" }' >package.json\n${install}`, project);
});

test("the manual's Node.js example adapts a roll, and its report command reads the result", () => {
  copyFileSync(demo("model.gap"), join(project, "model.gap"));
  for (const photo of demoPhotos(200)) {
    copyFileSync(photo, join(folder("project", "camera_roll"), basename(photo)));
  }
  writeFileSync(join(project, "adapt.mjs"), example("// adapt.mjs"));
  const printed = shell(example("export ORT_DISABLE_TELEMETRY"), project);
  assert.equal(printed.match(/^\d{4}\.png \d /gm)?.length, 200);
  const text = textOf(join(project, "report.html"));
  assert.match(text, /The new model is in use. It labels [1-9]\d* of the 200 photos/);
});

test("the manual's worker type-checks, bundles, and adapts in the browser", async (t) => {
  const runtime = `onnxruntime-web@${manifest.devDependencies["onnxruntime-web"]}`;
  shell(`npm install --prefer-offline "${runtime}"`, project);
  writeFileSync(join(project, "worker.ts"), example("// worker.ts"));
  const options = "--noEmit --strict --module nodenext --target es2022 --lib es2023,webworker,dom";
  shell(`"${resolve("node_modules/.bin/tsc")}" ${options} --skipLibCheck worker.ts`, project);
  const outdir = folder("app");
  await build({
    absWorkingDir: project,
    entryPoints: ["worker.ts"],
    bundle: true,
    format: "esm",
    outdir,
  });
  const wasm = "ort-wasm-simd-threaded.wasm";
  cpSync(join(project, "node_modules/onnxruntime-web/dist", wasm), join(outdir, wasm));
  copyFileSync(kit("model.gap"), join(outdir, "model.gap"));
  for (const photo of demoPhotos(20)) copyFileSync(photo, join(outdir, basename(photo)));

  const page = await openPage(t);
  await page.goto(`${origin}/app/worker.js`);
  const names = demoPhotos(20).map((photo) => basename(photo));
  const record = await page.evaluate(async (names) => {
    const fetched = async (name: string) => (await fetch(name)).blob();
    const worker = new Worker("worker.js", { type: "module" });
    const [bundle, ...photos] = await Promise.all(["model.gap", ...names].map(fetched));
    worker.postMessage({ bundle, photos });
    return new Promise<{ images: number }>((resolve, reject) => {
      worker.onmessage = ({ data }) => resolve(data.record);
      worker.onerror = ({ message }) => reject(new Error(message));
    });
  }, names);
  assert.equal(record.images, 20);
});
