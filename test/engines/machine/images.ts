import { existsSync, readdirSync, readFileSync } from "node:fs";
import { link } from "node:fs/promises";
import { join, resolve } from "node:path";
import { keyOf, putFile } from "../../../src/sandbox/folder-cache.ts";
import { bootstrap, cache, checkHost, run, SUITE } from "./host.ts";

const PACKAGES = ["ca-certificates", "nodejs", "npm"];
const PACK = `tar -C "$root" --exclude='./dev/*' -cf "$out/root.tar" .`;
const AUTHORITIES = "/usr/local/share/ca-certificates";
const BUNDLE = "/etc/ssl/certs/ca-certificates.crt";

/** The real image has the user `node`, which a Dockerfile may name. */
const DOCKERFILE = `FROM scratch
ADD root.tar /
COPY files /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENV SSL_CERT_FILE=${BUNDLE} PIP_CERT=${BUNDLE} NODE_EXTRA_CA_CERTS=${BUNDLE}
RUN update-ca-certificates && useradd --uid 1000 --create-home --shell /bin/bash node
CMD ["node"]
`;

const BUILD = ["bud", "--isolation=chroot", "--format=docker", "--pull-never"];

/** A stand-in for node:22-trixie-slim, in buildah's storage, for hosts that reach no image registry. */
export async function baseImage(): Promise<{ tag: string }> {
  checkHost();
  const system = keyOf("base", SUITE, PACKAGES, PACK);
  const files = await mirrorFiles();
  const tag = `localhost/skillhost-test-base:${keyOf(SUITE, system, files, DOCKERFILE)}`;
  if (await idOf(tag).catch(() => undefined)) return { tag };

  const made = await cache.get(system, (folder) => bootstrap(folder, PACKAGES, PACK));
  const context = await cache.get(keyOf("context", tag), async (folder) => {
    for (const [path, content] of Object.entries(files)) await putFile(join(folder, "files"), path, content);
    await putFile(folder, "Dockerfile", DOCKERFILE);
    await link(join(made, "root.tar"), join(folder, "root.tar"));
  });
  await run("buildah", ...BUILD, "--tag", tag, context);
  return { tag };
}

/** Builds the Dockerfile in `context`, and gives the path of a docker-archive that loads as `tag`. */
export async function buildImage({ tag, context }: { tag: string; context: string }): Promise<string> {
  checkHost();
  // With its layers kept, buildah gives the same image for the same inputs, so the image's id can be the key.
  await run("buildah", ...BUILD, "--layers", "--tag", tag, resolve(context));
  const id = await idOf(tag);
  const folder = await cache.get(keyOf("archive", tag, id), async (scratch) => {
    await run("buildah", "push", id, `docker-archive:${join(scratch, "image.tar")}:${tag}`);
  });
  return join(folder, "image.tar");
}

function idOf(tag: string) {
  return run("buildah", "inspect", "--type=image", "--format={{.FromImageID}}", tag);
}

/** What a build needs to reach this host's pip and npm mirrors, and to trust them. mmdebstrap sets apt's. */
async function mirrorFiles() {
  const files: Record<string, string> = {};
  for (const name of existsSync(AUTHORITIES) ? readdirSync(AUTHORITIES, { recursive: true, encoding: "utf8" }) : []) {
    if (name.endsWith(".crt")) files[join(AUTHORITIES.slice(1), name)] = readFileSync(join(AUTHORITIES, name), "utf8");
  }
  files["etc/npmrc"] = `registry=${await run("npm", "config", "get", "registry")}\n`;
  const index = process.env.PIP_INDEX_URL || (await run("pip", "config", "get", "global.index-url").catch(() => ""));
  if (index) {
    files["etc/pip.conf"] = `[global]\nindex-url = ${index}\n`;
    files["etc/uv/uv.toml"] = `index-url = ${JSON.stringify(index)}\n`;
  }
  return files;
}
