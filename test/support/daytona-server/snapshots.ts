import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buildImage, type Image } from "./machine.ts";
import { type Answer, ok, refusal } from "./toolbox.ts";

export interface PlayedSnapshot {
  id: string;
  name: string;
  state: "pending" | "building" | "active" | "inactive" | "build_failed";
  errorReason?: string;
  buildInfo: { dockerfileContent: string };
  cpu: number;
  memory: number;
  disk: number;
  regionId?: string;
  image: Image;
}

/** The snapshots of one organization, and their routes. */
export function createSnapshots(folder: string, origin: () => string) {
  const snapshots: PlayedSnapshot[] = [];
  const builds = {
    /** With a number, a build passes through its states and takes that many polls. Else the first answer is its end. */
    polls: 0,
    failures: 0,
  };
  const describe = ({ image: _image, ...snapshot }: PlayedSnapshot) => snapshot;

  function advance(snapshot: PlayedSnapshot) {
    if (snapshot.state !== "pending" && snapshot.state !== "building") return;
    if (builds.polls > 0 && builds.polls--) snapshot.state = "building";
    else if (builds.failures > 0 && builds.failures--)
      Object.assign(snapshot, { state: "build_failed", errorReason: "E: Unable to locate package" });
    else snapshot.state = "active";
  }

  async function create({ name, buildInfo, cpu = 1, memory = 1, disk = 3, regionId }: any): Promise<Answer> {
    if (snapshots.some((snapshot) => snapshot.name === name)) return refusal(409, "Snapshot already exists");
    if (cpu > 4 || memory > 8 || disk > 10) return refusal(400, "The request exceeds maximum allowed per sandbox");
    if (buildInfo.dockerfileContent.split("\n").some((line: string) => line.length > 65_535))
      return refusal(400, "dockerfile line greater than max allowed size of 65535");
    const id = randomUUID();
    const image = { folder: join(folder, id.slice(0, 8)), isStock: false };
    const snapshot: PlayedSnapshot = { id, name, state: "pending", buildInfo, cpu, memory, disk, regionId, image };
    snapshots.push(snapshot);
    building.add(snapshot);
    await buildImage(image.folder, buildInfo.dockerfileContent).catch((error: Error) =>
      Object.assign(snapshot, { state: "build_failed", errorReason: error.message }),
    );
    building.delete(snapshot);
    if (builds.polls === 0) advance(snapshot);
    return ok(describe(snapshot));
  }
  const building = new Set<PlayedSnapshot>();

  function answer(method: string, url: URL, body: unknown): Answer | Promise<Answer> {
    const [, , , idOrName, action] = url.pathname.split("/");
    if (!idOrName) return create(body);
    const snapshot = snapshots.find(({ id, name }) => id === idOrName || name === idOrName);
    if (!snapshot) return refusal(404, `Snapshot ${idOrName} not found`);
    if (action === "build-logs-url") return ok({ url: `${origin()}/api/snapshots/${snapshot.id}/build-logs` });
    if (action === "build-logs")
      return ok(Readable.from([`#1 ${snapshot.buildInfo.dockerfileContent.split("\n")[0]}\n`]));
    if (method === "DELETE") snapshots.splice(snapshots.indexOf(snapshot), 1);
    else if (action === "activate") snapshot.state = "pending";
    else if (!building.has(snapshot)) advance(snapshot);
    return ok(describe(snapshot));
  }

  return { snapshots, builds, answer };
}
