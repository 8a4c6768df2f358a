import { readFileSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { pack } from "tar-stream";
import { ZipFile } from "yazl";
import type { Lock } from "../../src/sandbox/environment/standard-set.ts";
import { tempFolder } from "../support/folders.ts";
import { listen } from "./harness.ts";

const lock: Lock = JSON.parse(readFileSync(new URL("../../environment/lock.json", import.meta.url), "utf8"));
const locked = Object.entries(lock.python).flatMap(([group, { requirements }]) =>
  group === "pip" ? [] : requirements.map((line) => line.split(/==| /)),
);

function versionsOf(name: string) {
  const standard = locked.flatMap(([other, version]) => (other === name ? version! : []));
  return standard.length > 0 || name.startsWith("tiny") ? ["1.0", "2.0", ...standard] : [];
}

function wheel(name: string, version: string) {
  const zip = new ZipFile();
  const info = `${name}-${version}.dist-info`;
  const files = {
    [`${name}.py`]: `VERSION = "${version}"\ndef main(): print("${name} command")\n`,
    [`${info}/METADATA`]: `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n`,
    [`${info}/WHEEL`]: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    [`${info}/entry_points.txt`]: `[console_scripts]\n${name} = ${name}:main\n`,
    [`${info}/RECORD`]: "",
  };
  for (const [path, content] of Object.entries(files)) zip.addBuffer(Buffer.from(content), path);
  zip.end();
  return buffer(zip.outputStream);
}

/** Its install script records what an installer can see. */
async function tarball(name: string) {
  const tar = pack();
  const scripts = { postinstall: "(env; ls /workspace /skills) > seen.txt" };
  tar.entry({ name: "package/package.json" }, JSON.stringify({ name, version: "1.0.0", scripts, bin: "bin.sh" }));
  tar.entry({ name: "package/bin.sh" }, `#!/bin/sh\necho ${name} command\n`);
  tar.entry({ name: "package/index.js" }, `module.exports = "${name} module";`);
  tar.finalize();
  return gzipSync(await buffer(tar));
}

/**
 * An index for pip and npm, with a cache of its own so that its packages never enter the developer's. It has every
 * package whose name starts with "tiny" or "tsx", and small stand-ins for the standard set's Python packages. It has no
 * uv or pip, so the pip that comes with Python installs them. A name with "stuck" in it is never answered.
 */
export async function startPackageIndex() {
  const methods = new Set<string>();
  const stuck = new Set<string>();
  const server = await listen(async (request, response) => {
    methods.add(request.method!);
    const [, kind, name = ""] = request.url!.split("/");
    if (name.includes("stuck")) return response.on("close", () => stuck.delete(name)) && stuck.add(name);
    if (kind === "wheels") return response.end(await wheel(name.split("-")[0]!, name.split("-")[1]!));
    if (kind === "simple" && versionsOf(name).length > 0) {
      const files = versionsOf(name).map((version) => `${name.replaceAll("-", "_")}-${version}-py3-none-any.whl`);
      const links = files.map((file) => `<a href="/wheels/${file}">${file}</a>`);
      return response.setHeader("content-type", "text/html").end(links.join(""));
    }
    if (!/^(tiny|tsx)/.test(name)) return response.writeHead(404).end("{}");
    if (kind === "tarballs") return response.end(await tarball(name.replace(".tgz", "")));
    const dist = { tarball: `${server.url}/tarballs/${name}.tgz` };
    const versions = { "1.0.0": { name, version: "1.0.0", hasInstallScript: true, bin: { [name]: "bin.sh" }, dist } };
    response
      .setHeader("content-type", "application/json")
      .end(JSON.stringify({ name, "dist-tags": { latest: "1.0.0" }, versions }));
  });
  return {
    ...server,
    methods,
    /** The names whose requests are waiting now. */
    stuck,
    downloads: (name: string) => server.requests.filter((path) => path.startsWith(`/wheels/${name}-`)).length,
    env: {
      PIP_CONFIG_FILE: "/dev/null",
      PIP_INDEX_URL: `${server.url}/simple`,
      npm_config_registry: `${server.url}/npm/`,
      SKILLHOST_CACHE: tempFolder(),
    },
  };
}
