// Runs the conformance cases whose names contain the argument, and reports as the native runner does.

import { readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";

import { ROOT, blankPage, withBrowser } from "./browser.mjs";

const CASES = join(ROOT, "tests/conformance/cases");
const BROWSER_CHECKS = ["blocking_calls_are_errors", "a_refused_batch_is_an_error"];
const MINUTES_PER_CASE = 10;

/** The position in `choices` of a variable's value. A page has no environment, so it is read here. */
function choice(variable, choices) {
  const position = choices.indexOf(process.env[variable] || choices[0]);
  if (position < 0) throw new Error(`${variable} must be one of ${choices.join(", ")}`);
  return position;
}

// A line stays text, since JavaScript would round its 64-bit integers.
function casesIn(file) {
  const lines = readFileSync(file, "utf8").split("\n").map((line) => line.trim()).filter(Boolean);
  return lines.map((line) => ({ name: `${basename(file, ".jsonl")}::${JSON.parse(line).name}`, line }));
}

const options = [choice("WSPORE_TILES", ["software", "hardware"]) === 1, choice("WSPORE_BASELINE", ["0", "1"]) === 1];
const files = process.env.WSPORE_CASES ? [process.env.WSPORE_CASES] : readdirSync(CASES).sort().map((name) => join(CASES, name));
const cases = files.flatMap(casesIn).filter(({ name }) => name.includes(process.argv[2] ?? ""));
if (cases.length === 0) throw new Error("there are no cases to run");

async function openRunner(options) {
  const { default: load, Runner } = await import("./conformance_web.js");
  await load();
  globalThis.runner = await Runner.open(...options);
  return runner.adapter();
}

/** Resolves to the runner's count of dispatches. A panic never settles its promise, so it is caught where it prints. */
function callRunner([method, line, minutes]) {
  let timer;
  return new Promise((resolve, reject) => {
    console.error = (panic) => reject(new Error(String(panic).split("\n\nStack:")[0]));
    timer = setTimeout(() => reject(new Error(`no answer in ${minutes} minutes`)), minutes * 60_000);
    const before = runner.dispatches();
    runner[method](line).then(() => resolve(Number(runner.dispatches() - before)), reject);
  }).finally(() => clearTimeout(timer));
}

await withBrowser(async (browser, url) => {
  let [page, adapter, dispatches] = [null, null, 0];

  async function passes(name, method, line) {
    if (!page) {
      page = await blankPage(browser, url);
      adapter = await page.evaluate(openRunner, options);
    }
    try {
      dispatches += await page.evaluate(callRunner, [method, line, MINUTES_PER_CASE]);
      console.log(`test ${name} ... ok`);
      return true;
    } catch (error) {
      console.log(`test ${name} ... FAILED\n${error.message.split("\n    at ")[0]}\n`);
      // A failure may have lost the device or left the module in mid-panic.
      await page.close();
      page = null;
      return false;
    }
  }

  let [passed, isSound] = [0, true];
  for (const check of BROWSER_CHECKS) isSound &= await passes(`browser::${check}`, check);
  dispatches = 0;
  for (const { name, line } of cases) passed += await passes(name, "case", line);
  isSound &= passed === cases.length;
  console.log(`\ntest result: ${isSound ? "ok" : "FAILED"}. ${passed} passed; ${cases.length - passed} failed\n`);
  console.log(`${dispatches} shader dispatches on ${adapter}, in Chromium ${browser.version()}\n`);
  process.exitCode = isSound ? 0 : 1;
});
