import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { skillhost } from "../support/cli.ts";
import { tempFolder } from "../support/folders.ts";

test("init and new write a project whose skills are clean, seed and run, and overwrite nothing", async () => {
  const cwd = tempFolder({ ".gitignore": "mine\n" });
  expect((await skillhost(["init"], { cwd })).stdout).toMatch(/kept  \.gitignore[^]*Add \.env to your \.gitignore/);
  expect(readFileSync(join(cwd, ".gitignore"), "utf8")).toBe("mine\n");
  expect((await skillhost(["new", "007"], { cwd })).code).toBe(0);
  expect((await skillhost(["new", "007"], { cwd })).code).toBe(1);
  expect((await skillhost(["new", "../Out"], { cwd })).code).toBe(2);

  const checked = JSON.parse((await skillhost(["check", "skills", "--json"], { cwd })).stdout);
  expect(checked).toMatchObject({ skills: [{ name: "007" }, { name: "word-count" }], diagnostics: [] });
  await skillhost(["seed"], { cwd });
  expect(readFileSync(join(cwd, ".skillhost/.gitignore"), "utf8")).toBe("*\n");
  expect(statSync(join(cwd, ".skillhost/skillhost.db")).mode & 0o777).toBe(0o600);
  const counted = await skillhost(["exec", "--skill", "007", "--", "/skills/007/scripts/count.py"], {
    cwd,
    input: "one two three",
  });
  expect(counted.stdout).toBe("3\n");
});
