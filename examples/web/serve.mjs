// Serves the page that build.sh made, on loopback only: `node serve.mjs [PORT]`.

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { once } from "node:events";
import { basename, extname, join } from "node:path";
import { fileURLToPath } from "node:url";

const SITE = fileURLToPath(new URL("../../target/web/site", import.meta.url));
const TYPES = { ".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".png": "image/png", ".wasm": "application/wasm" };

/** Resolves to the server and its address. Port 0 is any free one. */
export async function serve(port) {
  const server = createServer(async (request, response) => {
    // The site is one flat folder, so taking the last part of the path also keeps requests inside it.
    const name = basename(request.url.split("?")[0]) || "index.html";
    const body = await readFile(join(SITE, name)).catch(() => null);
    response.writeHead(body ? 200 : 404, { "content-type": (body && TYPES[extname(name)]) || "text/plain" });
    response.end(body ?? "not found");
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return { server, url: `http://127.0.0.1:${server.address().port}/` };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  try {
    if (!existsSync(join(SITE, "upscale_web.js"))) throw new Error("run examples/web/build.sh first");
    console.log(`serving ${(await serve(Number(process.argv[2] ?? 8080))).url}`);
  } catch (error) {
    console.error(`error: ${error.message}`);
    process.exitCode = 1;
  }
}
