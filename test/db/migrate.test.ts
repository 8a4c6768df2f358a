import { sql } from "kysely";
import { expect, test } from "vitest";
import { skillhost } from "../support/cli.ts";
import { storeEnv, testDatabase } from "../support/database.ts";

test("processes that start together on an empty database all succeed", async () => {
  const env = await storeEnv();
  const results = await Promise.all([1, 2, 3].map(() => skillhost(["keys", "list"], { env })));
  expect(results.map(({ code, stderr }) => code || stderr.includes("error"))).toEqual([false, false, false]);
});

test("a database from a newer release is refused, and left as it is", async () => {
  const env = await storeEnv();
  await sql`insert into skillhost_migrations (version) values (1000)`.execute(await testDatabase(env));
  await expect(testDatabase(env)).rejects.toThrow(/newer skillhost/);
});
