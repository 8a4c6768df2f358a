import { text } from "node:stream/consumers";
import type { Database } from "../../src/db/database.ts";

/** The engine under test, and never that of a default socket. */
async function connect() {
  const { Engine } = await import("../../src/sandbox/providers/docker/engine.ts");
  return new Engine(process.env.TEST_DOCKER_HOST!, process.env, 120);
}

export const testEngine = async () => (await connect()).docker;

/** The containers of the deployment in this database, or of every deployment. */
export async function containersOf(db?: Database) {
  const row = await db?.selectFrom("deployment").select("id").executeTakeFirstOrThrow();
  const label = [row ? `skillhost.deployment=${row.id}` : "skillhost.deployment"];
  return (await testEngine()).listContainers({ all: true, filters: { label } });
}

export async function removeContainers(db: Database) {
  for (const { Id } of await containersOf(db)) await (await testEngine()).getContainer(Id).remove({ force: true });
}

/** The command lines of all that runs in skillhost's containers. */
export async function containerProcesses() {
  const engine = await connect();
  const running = (await containersOf()).filter(({ State }) => State === "running");
  // A container may stop meanwhile.
  const lists = running.map(({ Id }) =>
    engine
      .exec(engine.docker.getContainer(Id), "ps -eo args")
      .then(text)
      .catch(() => ""),
  );
  return (await Promise.all(lists)).join("").split("\n");
}
