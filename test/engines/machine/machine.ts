import { once } from "node:events";
import { createReadStream } from "node:fs";
import { request } from "node:http";
import { basename, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { keyOf } from "../../../src/sandbox/folder-cache.ts";
import { systemFolder } from "./disk.ts";
import { cache, checkHost, run } from "./host.ts";
import { boot } from "./qemu.ts";

export { baseImage, buildImage } from "./images.ts";

export interface Machine {
  /** A value for DOCKER_HOST. */
  dockerHost: string;
  stop(): Promise<void>;
}

/** Starts a virtual machine whose Docker engine holds these docker-archive files. What happens in it is not kept. */
export async function startMachine({ images }: { images: string[] }): Promise<Machine> {
  checkHost();
  // A manifest has the image's tags and the digests of its contents, and is much quicker to read than the archive.
  const manifests = await Promise.all(images.map((image) => run("tar", "-xOf", resolve(image), "manifest.json")));
  const system = await systemFolder();
  const layer = await cache.get(keyOf("layer", basename(system), manifests), (folder) =>
    makeLayer(system, join(folder, "disk.qcow2"), images),
  );
  const machine = await boot(system, join(layer, "disk.qcow2"), { isKept: false });
  return { dockerHost: `tcp://${machine.address}`, stop: () => machine.kill() };
}

/** Loading is slow under emulation, so it is done once, into a layer over the system's disk. */
async function makeLayer(system: string, disk: string, images: string[]) {
  await run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", join("..", basename(system), "disk.raw"), disk);
  if (images.length === 0) return;
  const machine = await boot(system, disk, { isKept: true });
  try {
    for (const image of images) await load(machine.address, image);
    await machine.shutDown();
  } finally {
    await machine.kill();
  }
}

/** This uses node:http because fetch gives up after five minutes, and a large image takes longer. */
async function load(address: string, image: string) {
  const headers = { "content-type": "application/x-tar" };
  const upload = request(`http://${address}/images/load?quiet=1`, { method: "POST", headers, agent: false });
  const [[response]] = await Promise.all([once(upload, "response"), pipeline(createReadStream(image), upload)]);
  const body = await text(response);
  // The engine reports most failures in the body of a 200.
  if (response.statusCode !== 200 || body.includes('"errorDetail"')) {
    throw new Error(`The test machine's engine could not load ${image}: ${body}`);
  }
}
