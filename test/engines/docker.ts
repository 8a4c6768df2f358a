import type { Database } from "../../src/db/database.ts";

/** A client of the engine under test, and never of a default socket. */
export async function testEngine() {
  const { Engine } = await import("../../src/sandbox/providers/docker/engine.ts");
  return new Engine(process.env.TEST_DOCKER_HOST!, process.env, 120).docker;
}

/** The containers of the deployment in this database, or of every deployment. */
export async function containersOf(db?: Database) {
  const row = await db?.selectFrom("deployment").select("id").executeTakeFirstOrThrow();
  const label = [row ? `skillhost.deployment=${row.id}` : "skillhost.deployment"];
  return (await testEngine()).listContainers({ all: true, filters: { label } });
}

export async function removeContainers(db: Database) {
  for (const { Id } of await containersOf(db)) await (await testEngine()).getContainer(Id).remove({ force: true });
}

/** The command lines of all that runs in skillhost's containers, as the engine sees them. */
export async function containerProcesses() {
  const docker = await testEngine();
  const running = (await containersOf()).filter(({ State }) => State === "running");
  // A container may stop meanwhile.
  const tops = await Promise.all(
    running.map(({ Id }) =>
      docker
        .getContainer(Id)
        .top()
        .catch(() => ({ Processes: [] })),
    ),
  );
  return tops.flatMap(({ Processes }) => Processes.map((columns: string[]) => columns.at(-1)));
}
