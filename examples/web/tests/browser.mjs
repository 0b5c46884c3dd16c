// Headless Chromium on the site, served on loopback.

import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

import { serve } from "../serve.mjs";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
const { chromium } = createRequire(join(ROOT, "target/web/package.json"))("playwright-core");

const OFFLINE = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
// The first gives SwiftShader where there is no GPU. It compiles and runs slowly enough to trip the watchdog.
const WEBGPU = ["--enable-unsafe-webgpu", "--enable-webgpu-developer-features", "--disable-gpu-watchdog"];

function findChromium() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const found = process.env.WSPORE_CHROMIUM || onPath.find(existsSync);
  if (!found) throw new Error("install chromium, or name one in WSPORE_CHROMIUM");
  return found;
}

/** Calls `work` with the browser and the site's address. */
export async function withBrowser(work, { webgpu = true } = {}) {
  const browser = await chromium.launch({
    executablePath: findChromium(),
    args: [...OFFLINE, ...(webgpu ? WEBGPU : ["--disable-gpu"])],
    chromiumSandbox: process.getuid?.() !== 0,
  });
  const { server, url } = await serve(0);
  try {
    return await work(browser, url);
  } finally {
    await browser.close();
    server.close();
  }
}

/** A page with no script of its own. WebGPU needs the secure origin that loopback has. */
export async function blankPage(browser, url) {
  const page = await browser.newPage();
  await page.route(url, (route) => route.fulfill({ contentType: "text/html", body: '<link rel="icon" href="data:,">' }));
  await page.goto(url);
  return page;
}
