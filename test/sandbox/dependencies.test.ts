import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { scanScript } from "../../src/sandbox/dependencies/scan-script.ts";
import { skillhost } from "../support/cli.ts";
import { type Files, skillMd, tempFolder } from "../support/folders.ts";
import { testProject } from "../support/host.ts";
import { say } from "../support/script.ts";
import { hasBubblewrap, listen, skill } from "./harness.ts";

function needed(path: string, text: string) {
  const found = scanScript(path, text);
  const optional = found.filter(({ isOptional }) => isOptional).map(({ name }) => name);
  return found.map(({ name }) => name).filter((name) => !optional.includes(name));
}

test.each([
  ["import os, kettle.lid as lid, cup\r\nfrom leaf.green import x\r\nfrom . import y", ["kettle", "cup", "leaf"]],
  ['"""\nimport example\n"""\n# import comment\ns = "\'\'\'"\nimport kettle', ["kettle"]],
  ["def main():\n    import kettle\nif TYPE_CHECKING:\n    import cup", ["kettle"]],
  ["try:\n    import kettle\nexcept ImportError:\n    kettle = None\nsys.exit(0)", []],
  ["try:\n    import kettle\nexcept ImportError:\n    print('Install it')\n    sys.exit(1)", ["kettle"]],
  ['subprocess.run(["boil", "-x"])\ncmd = [\n  "pour", x]\nnames = ["cup"]\nsubprocess.call(cmd)', ["boil", "pour"]],
  ['sys.path.insert(0, "../../jam/scripts")\nimport jam', []],
  ['fast = shutil.which("boil")\nsubprocess.run(["boil"])', []],
  ['if not shutil.which("boil"):\n    sys.exit("No boil")\nsubprocess.run(["boil"])', ["boil"]],
])("the Python %j needs %j", (text, names) => expect(needed("a.py", text)).toEqual(names));

test.each([
  ['import fs from "node:fs";\nimport {\n a } from "@tea/cup/x";\nconst p = require("path"), q = 1;', ["@tea/cup"]],
  ['import type A from "types";\nimport "./own.js";\nconst { b } = require("kettle");', ["kettle"]],
  ['const page = `\nimport React from "react";\n`;\ntry {\n  require("cup");\n} catch {}', []],
  ['execSync("boil --fast"); /x/.exec("text")', ["boil"]],
])("the JavaScript %j needs %j", (text, names) => expect(needed("a.mjs", text)).toEqual(names));

test.each([
  ['say() { boil "$1"; }\nsay "$(pour)"\n$TOOL\n./own.sh\ncup 2>/dev/null', ["boil", "pour"]],
  ["if command -v boil; then boil; fi", []],
  ["command -v boil || { echo No >&2; exit 1; }\nboil", ["boil"]],
])("the shell script %j needs %j", (text, names) => {
  expect(needed("a.sh", text)).toEqual(names);
});

test("any text can be scanned, and each finding has one of its lines", () => {
  const pieces = ["import ", "a", "try:", "except:", "\n", "  ", '"""', "'", "`", "/*", "$(", ")", "\\", "which ", ";"];
  const texts = fc.array(fc.constantFrom(...pieces), { maxLength: 60 }).map((parts) => parts.join(""));
  fc.assert(
    fc.property(fc.constantFrom("a.py", "a.js", "a.sh"), texts, (path, text) =>
      scanScript(path, text).every(({ line }) => line >= 1 && line <= text.split("\n").length),
    ),
    { seed: 1 },
  );
});

const tea = skill("tea", {
  "scripts/brew.py": "import json, pandas, yaml, helper\nimport kettle\nimport dotenv\n",
  "scripts/helper.py": "",
  "scripts/pour.js": 'const sharp = require("sharp");\nconst cup = require("cup");\n',
  "scripts/go.sh": "ls | sort\nno-such-boiler\n",
  "assets/template.py": "import django\n",
  "tests/test_brew.py": "import pytest\n",
});
const config = { sandbox: { packages: [{ python: ["python-dotenv"] }] } };

async function check(files: Files, env = {}) {
  const project = await testProject({ config, env });
  const { stdout } = await skillhost(["check", tempFolder(files), "--json"], project);
  return JSON.parse(stdout).diagnostics.filter(({ code }: any) => /^(missing|sandbox)_/.test(code));
}

test.runIf(hasBubblewrap)("check names each missing import and program with its place and fix", async () => {
  const cache = tempFolder({});
  const findings = await check(tea, { SKILLHOST_SANDBOX: "bubblewrap", SKILLHOST_CACHE: cache });
  expect(findings.map(({ path, line, message }: any) => `${path}:${line} ${message}`)).toEqual([
    expect.stringMatching(/^tea\/scripts\/brew.py:2 .*Python module kettle,.*the package that provides it/),
    expect.stringMatching(/^tea\/scripts\/go.sh:2 .*program no-such-boiler,.*Install it on the server/),
    expect.stringMatching(/^tea\/scripts\/pour.js:2 .*npm package cup,.*package.json/),
  ]);
  const installed = readdirSync(cache, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  expect(installed).toEqual([]);
});

test.runIf(hasBubblewrap)("what a skill declares is not reported, even under another name", async () => {
  const files = {
    ...skill("named", { "a.py": "import kettle\nimport cup", "requirements.txt": "py-kettle>=1\nrequests" }),
    ...skill("renamed", { "a.py": "import cv2", "requirements.txt": "opencv-python" }),
    ...skill("inline", { "a.py": '# /// script\n# dependencies = ["kettle"]\n# ///\nimport kettle' }),
    ...skill("uv", { "a.py": "import kettle" }, "Run `uv run --with kettle a.py`."),
    ...skill("node", { "a.js": 'import "cup";', "package.json": '{"dependencies": {"cup": "1"}}' }),
  };
  expect(await check(files, { SKILLHOST_SANDBOX: "bubblewrap" })).toMatchObject([{ path: "named/a.py", line: 2 }]);
});

test("the portable sandbox lacks the standard set too", async () => {
  expect(await check(skill("tea", { "a.py": "import pandas" }), { SKILLHOST_SANDBOX: "portable" })).toMatchObject([
    { code: "missing_import", message: expect.stringMatching(/pandas.*Use bubblewrap, Docker or Daytona/) },
  ]);
});

test("seed and doctor give the same warnings, and a dry run stores nothing for them", async () => {
  const project = await testProject({ script: [say("OK")] });
  const folder = tempFolder(tea);
  const dry = await skillhost(["seed", folder, "--dry-run"], project);
  expect(existsSync(join(project.env.SKILLHOST_DATA, "sandbox"))).toBe(false);
  const seeded = await skillhost(["seed", folder], project);
  expect(seeded.code).toBe(0);
  for (const { stdout } of [dry, seeded, await skillhost(["doctor"], project)])
    for (const name of ["module kettle", "package cup", "program no-such-boiler"]) expect(stdout).toContain(name);
});

test("a seed of many skills leaves some to doctor, and the next checks only what changed", async () => {
  const project = await testProject();
  const many = Array.from({ length: 203 }, (_, index) => skill(`s${index}`, { "a.py": "import os" }));
  const folder = tempFolder(Object.assign({}, ...many));
  expect((await skillhost(["seed", folder], project)).stdout).toContain("3 more skills were not checked");
  writeFileSync(join(folder, "s99/a.py"), "import kettle");
  const { stdout } = await skillhost(["seed", folder], project);
  expect(stdout.match(/^warning.*/gm)).toEqual([expect.stringContaining("s99 needs the Python module kettle")]);
});

test("seed never starts a remote sandbox, and check does not for imports or the standard set's programs", async () => {
  const cloud = await listen();
  const env = { SKILLHOST_SANDBOX: "daytona", DAYTONA_API_KEY: "key", DAYTONA_API_URL: cloud.url };
  const { stdout } = await skillhost(["seed", tempFolder(tea)], await testProject({ env }));
  expect(stdout).toMatch(/module kettle[^]*not looked for: no-such-boiler.*skillhost doctor/);
  expect(await check(skill("tea", { "a.py": "import kettle", "a.sh": "jq . | sort" }), env)).toHaveLength(1);
  expect(cloud.requests).toEqual([]);
});

test("a required variable is missing unless it is granted and set", async () => {
  const grants = [{ skill: "tea", source: "upload", secrets: ["SET", "UNSET"], secrets_reach: "any_command" }];
  const project = await testProject({ config: { sandbox: { grants } }, env: { SET: "value", OTHER: "value" } });
  const more = "requires: { env: [SET, UNSET, OTHER, CLAUDE_PROJECT_DIR] }";
  const { stdout } = await skillhost(["check", tempFolder({ "tea/SKILL.md": skillMd("tea", { more }) })], project);
  expect(stdout.split("\n").filter((line) => line.includes("missing_variable"))).toEqual([
    expect.stringContaining("UNSET, which is granted but not set"),
    expect.stringContaining("OTHER, which the sandbox lacks"),
  ]);
});
