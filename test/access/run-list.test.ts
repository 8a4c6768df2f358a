import { expect, test } from "vitest";
import { operator } from "../../src/access/caller.ts";
import { startHost } from "../support/host.ts";
import { greeter, run, say } from "../support/script.ts";

test("an admin's list of other users' runs has their content only where it is to be reviewed", async () => {
  const host = await startHost({
    skills: greeter,
    config: { policy: { require_approval: ["Bash(rm:*)"] } },
    script: [
      run("touch private.txt"),
      say("private answer"),
      { status: 400, error: "private error" },
      run("rm private.txt"),
      say("Mine."),
    ],
  });
  const admin = host.withKey((await host.service.access.keys.create(operator, { tenant: "acme", role: "admin" })).key);
  const [completed, failed] = [await admin.chat("1", { user: "ann" }), await admin.chat("2", { user: "ann" })];
  await admin.chat("3", { user: "ann" });
  await admin.chat("4");
  const list = async (query: string) => (await admin.get(`/v1/runs?status=${query}`)).data;

  const [own, anns] = await list("completed");
  expect(own).toMatchObject({ user: "", text: "Mine." });
  expect(anns).toMatchObject({ user: "ann", run_id: completed.run_id, usage: completed.usage });
  expect(await list("failed")).toMatchObject([{ error: { code: failed.error.code } }]);
  expect(JSON.stringify([anns, await list("failed")])).not.toContain("private");
  expect(await list("waiting")).toMatchObject([{ approvals: [{ arguments: { command: "rm private.txt" } }] }]);
  expect(await list("completed&user=ann")).toMatchObject([{ text: "private answer" }]);
});
