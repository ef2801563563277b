// Builds the npm package's JavaScript and type declarations into dist/lib. npm runs it.

import { execSync } from "node:child_process";
import { cp, rm } from "node:fs/promises";

await rm("dist/lib", { recursive: true, force: true });
execSync("tsc --project tsconfig.package.json", { stdio: "inherit" });
await cp("../LICENSE", "dist/lib/LICENSE");
