// Uses the page as a person would.

import assert from "node:assert/strict";
import { join } from "node:path";

import { ROOT, withBrowser } from "./browser.mjs";

async function open(browser, url, prepare) {
  const page = await browser.newPage({ viewport: { width: 1080, height: 940 } });
  page.setDefaultTimeout(15 * 60_000);
  page.on("pageerror", (error) => assert.fail(error));
  if (prepare) await page.addInitScript(prepare);
  await page.goto(url);
  await page.waitForSelector("button:enabled, #error:visible");
  return page;
}

/** Resolves to the error shown, or "". */
async function train(page) {
  await page.click("button");
  await page.waitForSelector("button:enabled");
  return (await page.isVisible("#error")) ? page.textContent("#error") : "";
}

async function choose(page, name, buffer) {
  await page.setInputFiles("#photo", { name, mimeType: "image/png", buffer });
}

/** A PNG of the page's own top left corner. */
const corner = (page, width, height) => page.screenshot({ clip: { x: 0, y: 0, width, height } });

function meanDifference() {
  const [before, after] = [...document.querySelectorAll("canvas")].map(
    (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data,
  );
  return after.reduce((sum, value, at) => sum + Math.abs(value - before[at]), 0) / before.length;
}

await withBrowser(async (browser, url) => {
  const page = await open(browser, url);
  console.log(await page.textContent("#adapter"));
  assert.equal(await train(page), "");
  await page.screenshot({ path: join(ROOT, "target/web/page.png"), fullPage: true });
  const line = await page.textContent("#psnr");
  console.log(line);
  const [model, bicubic] = line.match(/\d+\.\d+/g).map(Number);
  assert.ok(model > bicubic, "the model beats bicubic interpolation");
  assert.equal(await page.$eval("progress", (bar) => bar.position), 1);
  const heights = await page.$eval("#curve", (curve) => [...curve.points].map(({ y }) => y));
  assert.ok(heights.length > 100 && heights.at(-1) > heights[0], "the loss curve falls");
  const difference = await page.evaluate(meanDifference);
  assert.ok(difference > 0.1 && difference < 10, `the pictures are alike but not the same: ${difference}`);

  await choose(page, "notes.png", Buffer.from("not a picture"));
  assert.match(await train(page), /^notes\.png is not a picture/);
  assert.equal(await page.textContent("#psnr"), "");
  await choose(page, "tiny.png", await corner(page, 5, 5));
  assert.match(await train(page), /at least 8 by 8 pixels/);
  await choose(page, "odd.png", await corner(page, 101, 67));
  await page.fill("#steps", "7");
  assert.equal(await train(page), "");
  assert.deepEqual(await page.$eval("#after", ({ width, height }) => [width, height]), [202, 134]);
});

await withBrowser(
  async (browser, url) => {
    // A browser with no adapter, and one that has never heard of WebGPU.
    for (const prepare of [undefined, () => delete Navigator.prototype.gpu]) {
      const page = await open(browser, url, prepare);
      assert.match(await page.textContent("#error"), /needs WebGPU/);
      assert.ok(await page.isDisabled("button"));
    }
  },
  { webgpu: false },
);
console.log("the page works");
