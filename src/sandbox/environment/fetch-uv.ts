import { hash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createInflateRaw } from "node:zlib";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { putFile } from "../folder-cache.ts";
import { MB, type ProviderOptions } from "../provider.ts";

const MAX_REDIRECTS = 5;

/** uv installs everything else, and so is taken straight from its wheel on the operator's package index. */
export async function fetchUv(
  { egress, standard }: ProviderOptions,
  folder: string,
  signal: AbortSignal,
): Promise<void> {
  const wheel = standard.uv.wheels[process.arch];
  if (!wheel) throw failure(`There is no locked build of uv for ${process.arch}.`);
  const gateway = egress.gateway(() => ({ granted: [], withSecrets: false, indexes: "operator" }), Boolean);

  async function get(url: URL, redirects = 0): Promise<{ url: URL; response: Response }> {
    const response = await gateway.fetch(new Request(url, { headers: { accept: "text/html, */*;q=0.1" }, signal }));
    const location = response.headers.get("location");
    if (!location || redirects === MAX_REDIRECTS) return { url, response };
    await response.body?.cancel();
    return get(new URL(location, url), redirects + 1);
  }

  try {
    for (const index of (await egress.indexes()).pythonUrls) {
      const page = await get(new URL("uv/", index.replace(/\/?$/, "/")));
      const links = Array.from((await page.response.text()).matchAll(/href="([^"#]*)/g), ([, link = ""]) => link);
      const link = links.find((href) => href.includes(wheel.file));
      if (!link) continue;
      const { response } = await get(new URL(link.replaceAll("&amp;", "&"), page.url));
      const bytes = Buffer.from(await response.arrayBuffer());
      if (hash("sha256", bytes) !== wheel.sha256)
        throw failure(`The index's ${wheel.file} is not the file that is locked.`);
      await putFile(folder, "bin/uv", "", true);
      return await unpackProgram(bytes, join(folder, "bin/uv"));
    }
    throw failure(`The package index does not have ${wheel.file}.`);
  } finally {
    gateway.close();
  }
}

async function unpackProgram(wheel: Buffer, path: string): Promise<void> {
  const { fromBufferPromise } = await import("yauzl");
  const zip = await fromBufferPromise(wheel);
  for await (const entry of zip.eachEntry()) {
    if (!entry.fileName.endsWith("/scripts/uv")) continue;
    const deflated = await zip.openReadStreamPromise(entry, { decodeFileData: false });
    // In zlib's usual small pieces, the 45 MB take twice as long.
    return pipeline(deflated, createInflateRaw({ chunkSize: MB }), createWriteStream(path));
  }
  throw failure("uv's wheel does not hold the program.");
}

function failure(message: string): SkillhostError {
  return new SkillhostError(502, "install_failed", message);
}
