import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { findHostSystem } from "../../src/sandbox/providers/bubblewrap/host-system.ts";
import { findIsolation } from "../../src/sandbox/providers/bubblewrap/isolation.ts";
import { removeTree } from "../../src/sandbox/files/remove-tree.ts";
import { sandboxSettings } from "../../src/sandbox/settings.ts";
import { writeCatalog } from "./catalog.ts";
import { type ScratchDatabase, scratchPostgres, sqliteBytes } from "./databases.ts";
import type { PeerOptions } from "./peer/main.ts";
import { protocols } from "./protocols.ts";
import { type ScriptedModel, startScriptedModel } from "./scripted-model.ts";
import { type Contender, type Server, startServer } from "./server.ts";

export const mainFile = fileURLToPath(new URL("../../dist/main.js", import.meta.url));

interface Setup {
  skills?: number;
  /** The URL of a PostgreSQL server, on which the contender gets a database of its own. */
  postgres?: string;
}

/** What one scenario works with. `close` stops and removes all that it made. */
export interface Arena {
  model: ScriptedModel;
  catalog(skills: number): string;
  skillhost(setup?: Setup): Promise<Contender>;
  peer(recipe: PeerOptions["recipe"], setup?: Setup): Promise<Contender>;
  start(contender: Contender): Promise<Server>;
  /** Compiles a file of this folder, so that no server pays for a TypeScript loader. */
  compile(file: string): string;
  close(): Promise<void>;
}

export async function openArena(): Promise<Arena> {
  const root = mkdtempSync(join(tmpdir(), "skillhost-bench-"));
  // Inside the project, where the compiled files find their packages.
  const compiled = mkdtempSync(fileURLToPath(new URL("../../node_modules/.bench-", import.meta.url)));
  const model = await startScriptedModel();
  const env = { PATH: process.env.PATH, HOME: process.env.HOME, ...model.env };
  const servers: Server[] = [];
  const databases: ScratchDatabase[] = [];

  function catalog(skills: number): string {
    const folder = join(root, `catalog-${skills}`);
    if (!existsSync(folder)) writeCatalog(folder, skills);
    return folder;
  }

  async function database(postgres: string | undefined): Promise<ScratchDatabase | undefined> {
    if (!postgres) return undefined;
    databases.push(await scratchPostgres(postgres));
    return databases.at(-1);
  }

  function compile(file: string): string {
    const outfile = join(compiled, file.replace(/\.ts$/, ".mjs"));
    const entryPoints = [fileURLToPath(new URL(file, import.meta.url))];
    buildSync({ entryPoints, outfile, bundle: true, packages: "external", platform: "node", format: "esm" });
    return outfile;
  }

  return {
    model,
    catalog,
    compile,

    async skillhost({ skills = 100, postgres } = {}) {
      const cwd = mkdtempSync(join(root, "skillhost-"));
      const db = await database(postgres);
      const ownEnv = { ...env, DATABASE_URL: db?.url, SKILLHOST_SANDBOX: "bubblewrap" };
      await promisify(execFile)(process.execPath, [mainFile, "seed", catalog(skills)], {
        cwd,
        env: ownEnv,
        maxBuffer: 1 << 28,
      });
      return {
        name: db ? "skillhost on Postgres" : "skillhost",
        skills,
        protocol: protocols.chat,
        args: [mainFile, "serve"],
        cwd,
        env: ownEnv,
        storedBytes: () => db?.storedBytes() ?? sqliteBytes(join(cwd, ".skillhost", "skillhost.db")),
      };
    },

    async peer(recipe, { skills = 100, postgres } = {}) {
      const cwd = mkdtempSync(join(root, "peer-"));
      const db = await database(postgres);
      const config = sandboxSettings.parse(undefined);
      const system = await findHostSystem({ dataDir: cwd, config, env });
      const bubblewrap = { isolation: await findIsolation(env), system };
      const options: PeerOptions = { recipe, catalog: catalog(skills), bubblewrap, postgres: db?.url };
      return {
        name: db ? `${recipe} on Postgres` : recipe,
        skills,
        protocol: protocols.chat,
        args: [compile("peer/main.ts"), JSON.stringify(options)],
        cwd,
        env,
        storedBytes: db && (() => db.storedBytes()),
      };
    },

    async start(contender) {
      const server = await startServer(contender);
      servers.push(server);
      return server;
    },

    async close() {
      await model.close();
      await Promise.all(servers.map((server) => server.stop()));
      for (const db of databases) await db.drop();
      await removeTree(root);
      rmSync(compiled, { recursive: true });
    },
  };
}
