import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { client } from "../support/client.ts";
import { tempFolder, writeFiles } from "../support/folders.ts";
import { startModelServer } from "../support/model-server.ts";
import { call, load, say, toolResults } from "../support/script.ts";

const run = promisify(execFile);
const scratch = mkdtempSync(join(tmpdir(), "skillhost-package-"));
const installed = join(scratch, "installed");
const command = join(installed, "node_modules/.bin/skillhost");
let packed: string[];

/** The checkout is packed in a copy, since a pack empties dist/. */
async function pack() {
  const source = join(scratch, "source");
  const { stdout } = await run("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
  for (const path of stdout.split("\0").filter(existsSync)) cpSync(path, join(source, path));
  symlinkSync(resolve("node_modules"), join(source, "node_modules"));
  writeFiles(source, { "dist/of-a-deleted-source.js": "", "skills/get-weather/__pycache__/stray.pyc": "" });
  const report = await run("npm", ["pack", "--json", "--foreground-scripts=false"], { cwd: source });
  const [{ filename, files }] = JSON.parse(report.stdout);
  return { tarball: join(source, filename), paths: files.map(({ path }: any) => path) };
}

beforeAll(async () => {
  const { tarball, paths } = await pack();
  packed = paths;
  const { version } = JSON.parse(readFileSync("node_modules/better-sqlite3/package.json", "utf8"));
  writeFiles(installed, {
    "package.json": JSON.stringify({ type: "module", overrides: { "better-sqlite3": version } }),
  });
  await run("npm", ["install", "--ignore-scripts", "--prefer-offline", tarball], { cwd: installed });
  // Compiling SQLite again would take minutes.
  const addon = "node_modules/better-sqlite3/build/Release/better_sqlite3.node";
  cpSync(addon, join(installed, addon));
  await run("chmod", ["-R", "a+rX", scratch]);
});

afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** An empty folder, and a user who is not root. */
async function newcomer(env: object = {}) {
  const cwd = tempFolder();
  await run("chmod", ["777", cwd]);
  const nobody = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : {};
  return { cwd, env: { PATH: process.env.PATH, HOME: cwd, PORT: "0", ...env }, ...nobody };
}

async function serve(options: Awaited<ReturnType<typeof newcomer>>) {
  const child = spawn(command, ["serve"], { ...options, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  onTestFinished(async () => {
    child.kill();
    await exited;
  });
  for await (const line of createInterface(child.stdout)) {
    const [url] = /http:\/\/\S+/.exec(line) ?? [];
    if (url) return client(url);
  }
  throw new Error("The server did not start.");
}

test("the tarball holds the build, the skills, the standard set and nothing stray", () => {
  const isBuilt = (path: string) =>
    path.startsWith("dist/console/") ||
    (path.startsWith("dist/") && existsSync(path.replace("dist", "src").replace(/\.(?:d\.(c?)ts|(c?)js)$/, ".$1$2ts")));
  const asWritten =
    /^(skills\/(?!.*__pycache__).*|environment\/(?!.*__pycache__).*|package\.json|README\.md|LICENSE|\.env\.example|skillhost\.schema\.json)$/;
  expect(packed.filter((path) => !isBuilt(path) && !asWritten.test(path))).toEqual([]);
  const environment = execFileSync("git", ["ls-files", "environment"], { encoding: "utf8" }).trim().split("\n");
  expect(packed).toEqual(expect.arrayContaining(environment));
});

test.for(["auto", "portable"])(
  "in an empty folder it serves the console, and a chat that runs a script and a module (sandbox: %s)",
  async (SKILLHOST_SANDBOX) => {
    const model = await startModelServer([
      load("requirement-analysis"),
      call("analyze_completeness", { requirementText: "作为管理员，我需要能够批量导入用户数据" }),
      call("eval", {
        code: '(await import("@/skills/order-helpers")).groupByStatus([{ status: "paid" }]).paid.length',
      }),
      say("Done."),
    ]);
    onTestFinished(() => model.close());
    const server = await serve(await newcomer({ ...model.env, SKILLHOST_SANDBOX }));

    expect(await server.chat("Go")).toMatchObject({ status: "completed", text: "Done." });
    expect(toolResults(model).slice(1)).toEqual([
      expect.stringMatching(/"completenessScore": ?33/),
      expect.stringMatching(/\b1$/),
    ]);
    const page = await (await server.send("GET", "/")).text();
    expect((await server.send("GET", `/${/assets\/[^"]+\.js/.exec(page)![0]}`)).status).toBe(200);
  },
);

test("a project from init seeds and runs its skill's script", async () => {
  const options = await newcomer();
  await run(command, ["init"], options);
  await run(command, ["seed"], options);
  const script = "echo one two three | python3 /skills/word-count/scripts/count.py";
  expect((await run(command, ["exec", "--skill", "word-count", "--", script], options)).stdout).toBe("3\n");
});

test("the library's exports load, and their types resolve", async () => {
  writeFiles(installed, {
    "program.ts": `
      import Fastify from "fastify";
      import { createSkillsMiddleware, openCatalog, skillhost } from "skillhost";
      const catalog = await openCatalog({ cwd: process.argv[2], env: {} });
      const skills = await catalog.snapshot();
      // @ts-expect-error: a type that did not resolve would be any, and pass.
      const wrong: string = skills.size;
      // @ts-expect-error: the same for the plugin's options.
      const mount = () => Fastify().register(skillhost, { cwd: 1 });
      console.log(createSkillsMiddleware(skills).name);
      await catalog.close();`,
  });
  const flags = ["--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", "program.ts"];
  await run(resolve("node_modules/.bin/tsc"), flags, { cwd: installed });
  const { stdout } = await run(process.execPath, ["program.js", tempFolder()], { cwd: installed });
  expect(stdout).toBe("SkillsMiddleware\n");
});
