import { randomBytes, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import Sqlite from "better-sqlite3";
import pg from "pg";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { createSandboxes } from "../../src/sandbox/sandboxes.ts";
import { sandboxSettings } from "../../src/sandbox/settings.ts";
import { machineEnv } from "../support/cli.ts";
import { onPostgres, storeEnv, testDatabase } from "../support/database.ts";
import { startDaytona } from "../support/daytona-server/index.ts";
import { hasBubblewrap } from "./harness.ts";

const MB = 2 ** 20;
const schema = onPostgres ? "public." : "";

/** The rows in which 0.1.0 kept one entry of a thread's workspace. */
function rows(thread: string, path: string, kind: string, mode: number, content = Buffer.alloc(0), target = "") {
  const version = randomUUID();
  const chunks = Array.from({ length: Math.ceil(content.length / MB) }, (_, seq) => {
    const hex = content.subarray(seq * MB, (seq + 1) * MB).toString("hex");
    return `insert into ${schema}workspace_chunks values ('${thread}', '${version}', ${seq}, ${onPostgres ? `decode('${hex}', 'hex')` : `x'${hex}'`});`;
  });
  return `insert into ${schema}workspace_files values ('${thread}', '/workspace/${path}', '${kind}', '${version}', null,
    ${content.length}, ${mode}, ${Date.UTC(2020, 0, 2)}, 1, '${target}'); ${chunks.join("")}`;
}

test.skipIf(!hasBubblewrap)("a workspace that 0.1.0 stored for Daytona opens whole, in a new sandbox", async () => {
  const [thread, other] = [randomUUID(), randomUUID()];
  const big = randomBytes(2.5 * MB);
  const dump = [
    readFileSync(`test/fixtures/format-1/${onPostgres ? "postgres" : "sqlite"}.sql`, "utf8"),
    rows(thread, "原", "directory", 0o750),
    rows(thread, "原/go.sh", "file", 0o755, Buffer.from("echo ran\n")),
    rows(thread, "big", "file", 0o600, big),
    rows(thread, "empty", "file", 0o644),
    rows(thread, "link", "symlink", 0o777, undefined, "原/go.sh"),
    rows(thread, "deleted", "removed", 0),
    rows(other, "theirs", "file", 0o644, Buffer.from("x")),
  ].join("\n");
  const store = await storeEnv();
  if (onPostgres) {
    const client = new pg.Client(store.DATABASE_URL);
    await client.connect();
    await client.query(dump).finally(() => client.end());
  } else new Sqlite(join(store.SKILLHOST_DATA, "skillhost.db")).exec(dump).close();

  const [db, cloud] = [await testDatabase(store), await startDaytona({ tier: 1 })];
  const { id } = await db.selectFrom("deployment").select("id").executeTakeFirstOrThrow();
  const labels = { "skillhost.deployment": id, "skillhost.thread": thread };
  await cloud.create({ name: `skillhost-${id.slice(0, 8)}-${thread}`, labels, networkBlockAll: true });
  const [old] = cloud.sandboxes;
  const sandboxes = await createSandboxes({
    db,
    dataDir: store.SKILLHOST_DATA,
    config: sandboxSettings.parse({}),
    env: { ...machineEnv, ...cloud.env },
    log: pino({ enabled: false }),
  });
  onTestFinished(() => sandboxes.close());
  const sandbox = sandboxes.open({ id: thread, tenant: "default" });

  expect((await buffer((await sandbox.download("big")).content)).equals(big)).toBe(true);
  const command = "./link; date -ur big +%F; find . -mindepth 1 -printf '%P %y %m\\n' | LC_ALL=C sort";
  expect((await sandbox.exec({ command })).stdout).toBe(
    "ran\n2020-01-02\nbig f 600\nempty f 644\nlink l 777\n原 d 750\n原/go.sh f 755\n",
  );
  expect(old!.state).toBe("destroyed");
  expect(await sandboxes.open({ id: other, tenant: "default" }).list()).toEqual([{ path: "theirs", size: 1 }]);
});
