import { once } from "node:events";
import type { Command } from "commander";
import { operator } from "../access/caller.ts";
import { SkillhostError } from "../errors/skillhost-error.ts";
import { type Server, startServer, warmUp } from "../service/server.ts";
import { loadSettings } from "../service/settings.ts";
import { openStore } from "../service/store.ts";
import { tuneProcess } from "../service/tune-process.ts";
import { startTelemetry } from "../telemetry/open-telemetry.ts";

export function define(command: Command): void {
  command.option("--watch <folder>", "make the skills in a folder live as they are saved").action(serve);
}

async function serve({ watch }: { watch?: string }): Promise<void> {
  const settings = await loadSettings();
  tuneProcess(settings);
  const stopTelemetry = await startTelemetry(settings.env);
  const server = await startServer(await openStore(settings));
  const { app, service } = server;
  const asked = Promise.race([once(process, "SIGTERM"), once(process, "SIGINT")]);
  try {
    const stopWatching = watch ? await service.registry.watch(watch) : undefined;
    console.log(await banner(server, settings.databaseUrl ? "PostgreSQL" : `SQLite in ${settings.dataDir}`));
    const warm = warmUp(service).catch((error: unknown) => service.log.error({ err: error }, "warming up failed"));
    await asked;
    service.log.info("stopping");
    await Promise.all([service.drain(), stopWatching?.(), warm]);
  } finally {
    await app.close();
    await stopTelemetry();
  }
}

async function banner({ url, service: { agents, registry, sandboxes } }: Server, database: string): Promise<string> {
  const models = agents.all.map((agent) => {
    try {
      return agents.modelOf(agent);
    } catch (error) {
      if (error instanceof SkillhostError && error.code === "model_not_configured") return error.message;
      throw error;
    }
  });
  return [
    `skillhost is listening on ${url}`,
    `  model     ${[...new Set(models)].join(", ")}`,
    `  skills    ${(await registry.snapshot({ owner: operator })).size}`,
    `  database  ${database}`,
    `  sandbox   ${sandboxes.kind}`,
    ...sandboxes.limitations.map((limitation) => `            ${limitation}`),
  ].join("\n");
}
