// Gives every .wgsl file in a folder to Chromium's compiler, which refuses some that naga takes.

import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";

import { blankPage, withBrowser } from "./browser.mjs";

const folder = process.argv[2];
const names = readdirSync(folder).filter((name) => name.endsWith(".wgsl"));
if (names.length === 0) throw new Error(`${folder} has no .wgsl files`);

async function errorsOf(code) {
  globalThis.device ??= await (await navigator.gpu.requestAdapter()).requestDevice();
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  const errors = messages.filter(({ type }) => type === "error");
  return errors.map(({ lineNum, message }) => `${lineNum}: ${message}\n    ${code.split("\n")[lineNum - 1]?.trim()}`);
}

await withBrowser(async (browser, url) => {
  const page = await blankPage(browser, url);
  // A lost device reports nothing, so this at the end shows that the compiler was listening throughout.
  const canary = "const inf = bitcast<f32>(0x7f800000u);";
  let refused = 0;
  for (const name of names) {
    const errors = await page.evaluate(errorsOf, readFileSync(join(folder, name), "utf8"));
    errors.forEach((error) => console.log(`${name}:${error}`));
    refused += errors.length > 0;
  }
  if ((await page.evaluate(errorsOf, canary)).length === 0) throw new Error("Chromium took a shader that is wrong");
  console.log(`Chromium ${browser.version()} compiled ${names.length - refused} shaders, and refused ${refused}`);
  process.exitCode = refused > 0 ? 1 : 0;
});
