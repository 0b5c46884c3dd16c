// Compiles WGSL with Tint, Chrome's compiler, on Dawn's null backend. It checks types, constants and uniformity.
//
//   node tint.mjs DAWN_PACKAGE FILE...
//
// For each file it prints the errors, and then the line `@accepted SECONDS` or `@refused SECONDS`.

import { readFileSync, writeSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [dawn, ...files] = process.argv.slice(2);
const { create } = await import(pathToFileURL(`${dawn}/index.js`));
// Dawn's objects end with this one, so it is kept from the garbage collector.
globalThis.gpu = create(["backend=null"]);
const device = await (await gpu.requestAdapter()).requestDevice({ requiredFeatures: ["shader-f16"] });

async function errorOf(code) {
  device.pushErrorScope("validation");
  device.createShaderModule({ code });
  return await device.popErrorScope();
}

for (const file of files) {
  const start = performance.now();
  const error = await errorOf(readFileSync(file, "utf8"));
  // A lost device reports nothing, so silence counts only if it still refuses what is wrong.
  if (!error && !(await errorOf("wrong"))) throw new Error("Dawn's device is lost");
  const seconds = (performance.now() - start) / 1000;
  writeSync(1, error ? `${error.message}\n@refused ${seconds}\n` : `@accepted ${seconds}\n`);
}
process.exit(0);
