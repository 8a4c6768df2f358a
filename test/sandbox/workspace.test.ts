import { execFileSync } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { chmodSync, existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { operator } from "../../src/access/caller.ts";
import { touchThread } from "../../src/runs/thread-rows.ts";
import type { ThreadSandbox } from "../../src/sandbox/thread-sandbox.ts";
import { bytesOf, nameOf, shellWord } from "../../src/sandbox/workspace/names.ts";
import { writeFiles } from "../support/folders.ts";
import { hasBubblewrap, patiently, sleepers, startSandboxes, uniqueSeconds } from "./harness.ts";

const read = async (sandbox: ThreadSandbox, path: string) => text((await sandbox.download(path)).content);
const pathsOf = (files: { path: string }[]) => files.map(({ path }) => path);

const pieces = ["a", " ", "\\", "\\xb1", "\\x5c", "'", "\n", "-", "*", "é", "原"].map((piece) => Buffer.from(piece));
const anyName = fc
  .array(fc.constantFrom(...pieces, Buffer.of(0xb1), Buffer.of(0xff)), { minLength: 1, maxLength: 5 })
  .map((parts) => Buffer.concat(parts));

test("a name of any bytes has a spelling in well-formed text, which leads back to those bytes", () => {
  const property = fc.property(
    fc.oneof(
      anyName,
      fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    ),
    (bytes) => {
      const name = nameOf(bytes.toString("latin1"));
      expect([name.isWellFormed(), bytesOf(name)]).toEqual([true, bytes]);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("any path is refused with a reason, or names a file in the workspace", async () => {
  const { sandbox } = await startSandboxes("portable");
  const part = fc.constantFrom("a", "原 b", ".", "..", "", "workspace", "tmp", "\\", "\0", "\\x2f", "x".repeat(300));
  const property = fc.asyncProperty(fc.array(part, { maxLength: 5 }), async (parts) => {
    const path = parts.join("/");
    const file = await sandbox.upload(path, Buffer.from(path)).catch((error) => error);
    if (file instanceof Error) {
      expect(file).toMatchObject({ status: 400 });
      return;
    }
    expect(await sandbox.list()).toContainEqual(file);
    expect(await read(sandbox, path)).toBe(path);
  });
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a file is found by its name with composed or decomposed accents, and UTF-16 is read as text", async () => {
  const { sandbox } = await startSandboxes("portable");
  const [composed, decomposed] = ["café/résumé.txt".normalize("NFC"), "café/résumé.txt".normalize("NFD")];
  await sandbox.upload(decomposed, Buffer.from("\uFEFFnaïve\r\n", "utf16le"));
  await sandbox.upload("legacy.txt", Buffer.from([0xb1, 0xa8, 0xb8, 0xe6]));
  expect((await sandbox.files.read(`/workspace/${composed}`)).content).toContain("naïve");
  expect((await sandbox.files.glob("**/résumé.*".normalize("NFC"), "/workspace")).files).toHaveLength(1);
  expect((await sandbox.files.grep("naïve", "/workspace")).matches).toContainEqual(
    expect.objectContaining({ line: 1 }),
  );
  expect(JSON.stringify(await sandbox.files.grep("报告", "/workspace"))).toContain("legacy.txt");
  expect((await sandbox.files.read("/workspace/legacy.txt")).error).toContain("iconv");
});

test("a glob with many stars is answered, and one that is too complex is refused with its cause", async () => {
  const { sandbox } = await startSandboxes("portable");
  await sandbox.upload("run_1_lr_0_001_bs_32_wd_0_01_seed_7_fold_3.json", Buffer.from(""));
  expect(await sandbox.files.glob(`**/${"*_".repeat(13)}*.csv`, "/workspace")).toMatchObject({ files: [] });
  expect((await sandbox.files.glob(`**/${"*_".repeat(13)}*.json`, "/workspace")).files).toHaveLength(1);
  expect((await sandbox.files.glob("!(a)", "/workspace")).error).toContain("!(");
});

test("a page of a file, and the lines that match, are those of the text split at its line ends", async () => {
  const { files } = (await startSandboxes("portable")).sandbox;
  const anyText = fc.string({ unit: fc.constantFrom("a", "b", "\n"), minLength: 1 });
  const property = fc.asyncProperty(
    anyText,
    fc.nat(5),
    fc.integer({ min: 1, max: 5 }),
    async (content, offset, limit) => {
      await files.write("/workspace/f", content);
      const lines = content.replace(/\n$/, "").split("\n");
      const page = await files.read("/workspace/f", offset, limit);
      expect(page.content).toBe(
        offset < lines.length
          ? content
              .split("\n")
              .slice(offset, offset + limit)
              .join("\n")
          : "",
      );
      if (offset < lines.length) expect(page.totalLines).toBe(lines.length);
      const matching = lines.flatMap((line, index) => (line.includes("a") ? { line: index + 1, text: line } : []));
      expect((await files.grep("a", "/workspace")).matches).toMatchObject(matching);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

describe.skipIf(!hasBubblewrap)("a workspace", () => {
  test("lists, serves and restores files whose names are any bytes", async () => {
    const { run, sandbox, thread, open } = await startSandboxes("bubblewrap");
    const names = [
      ...new Set(fc.sample(anyName, { seed: 1, numRuns: 150 }).map((bytes) => nameOf(bytes.toString("latin1")))),
    ];
    const words = names.map((name) => shellWord(`./${name}`));
    await run(words.map((word, index) => `printf ${index} > ${word}`).join("\n"));
    expect(pathsOf(await sandbox.list()).toSorted()).toEqual(names.toSorted());
    for (const [index, name] of names.entries()) expect(await read(sandbox, name), name).toBe(String(index));
    const branch = open();
    await branch.sandbox.branchFrom(thread.id, 1);
    expect((await branch.run(`cat ${words.join(" ")}`)).stdout).toBe([...names.keys()].join(""));
  });

  test("stays the same on two replicas with no shared folder, through any changes by either", async () => {
    const { sandboxes, replica, thread } = await startSandboxes("bubblewrap");
    const servers = [sandboxes, await replica()];
    const path = fc.constantFrom("a", "b", "a/a", "a/b", "b/a");
    const change = fc.oneof(
      fc.tuple(path, fc.nat(99)).map(([at, word]) => `mkdir -p $(dirname ${at}); echo ${word} > ${at}`),
      path.map((at) => `rm -rf ${at}`),
      path.map((at) => `rm -rf ${at}; mkdir -p ${at}`),
      path.map((at) => `chmod 750 ${at}`),
      fc.tuple(path, path).map(([from, to]) => `mv ${from} ${to}`),
      fc.tuple(path, path).map(([from, to]) => `ln -sfT ${from} ${to}`),
    );
    const show = "find . -mindepth 1 -printf '%y %m %p %l\\n' | sort; grep -r '' . | sort";
    let last = "";
    for (const [index, changes] of fc
      .sample(fc.array(change, { minLength: 3, maxLength: 6 }), { seed: 1, numRuns: 14 })
      .entries()) {
      const sandbox = servers[index % 2]!.open(thread);
      const { stdout } = await sandbox.exec({ command: `${show}; echo =; ${changes.join("; ")}; ${show}` });
      const [before, after = ""] = stdout.split("=\n");
      expect(before).toBe(last);
      last = after;
      await sandbox.release();
    }
    expect(last).not.toBe("");
  });

  test("moves to another replica with what its processes wrote, and says what stayed behind", async () => {
    const { run, sandbox, replica, thread } = await startSandboxes("bubblewrap");
    const seconds = uniqueSeconds();
    await run(`(sleep 0.3; echo late > late; sleep ${seconds}) &`);
    await expect.poll(() => sleepers(seconds), patiently).toHaveLength(1);
    await sandbox.release();
    const { stdout, notes } = await (await replica()).open(thread).exec({ command: "cat late" });
    expect([stdout, await sleepers(seconds)]).toEqual(["late\n", []]);
    expect(notes).toEqual([expect.stringContaining("background"), expect.stringContaining("/tmp or the home folder")]);
  });

  test("is not overwritten by a server that has lost the lease", async () => {
    const { run, db, replica, thread } = await startSandboxes("bubblewrap");
    const seconds = uniqueSeconds();
    const stale = run(`echo stale > file; sleep ${seconds}`);
    await expect.poll(() => sleepers(seconds), patiently).toHaveLength(1);
    // This is how the row looks once its holder has stalled for longer than a lease.
    await db.updateTable("workspaces").set({ holder: "stalled", held_until: 0 }).execute();
    const other = (await replica()).open(thread);
    await other.exec({ command: "echo newer > file" });
    expect(await stale).toMatchObject({ exitCode: 137, notes: [expect.stringContaining("another server")] });
    await other.release();
    expect([await read(other, "file"), (await run("cat file")).stdout]).toEqual(["newer\n", "newer\n"]);
  });

  test("keeps an upload that arrives on another replica while a command is running", async () => {
    const { run, replica, thread, sandbox } = await startSandboxes("bubblewrap");
    const seconds = uniqueSeconds();
    const controller = new AbortController();
    const running = run(`echo made > made; sleep ${seconds}`, [], { signal: controller.signal });
    await expect.poll(() => sleepers(seconds), patiently).toHaveLength(1);
    await (await replica()).open(thread).upload("given", Buffer.from("given\n"));
    controller.abort();
    await running;
    expect((await run("cat given made")).stdout).toBe("given\nmade\n");
    expect(pathsOf(await sandbox.takeChanges())).toEqual(["made"]);
  });

  test("keeps an upload that arrives on another replica in the middle of a save", async () => {
    const { run, replica, thread, db } = await startSandboxes("bubblewrap");
    const other = (await replica()).open(thread);
    const running = run("head -c 40M /dev/urandom > a.bin; echo command > z.txt");
    const chunks = () => db.selectFrom("workspace_blob_chunks").select("seq").limit(1).execute();
    await expect.poll(chunks, { ...patiently, interval: 1 }).toHaveLength(1);
    await other.upload("z.txt", Buffer.from("upload\n"));
    await running;
    expect((await run("cat z.txt")).stdout).toBe("upload\n");
  });

  test("names the links that a search did not follow, and forgets a package's file that a command deleted", async () => {
    const {
      run,
      sandbox: { files },
    } = await startSandboxes("bubblewrap");
    await files.write("/workspace/node_modules/p/a.js", "old");
    await run("rm -r node_modules; mkdir -p v1 node_modules/q; echo found > v1/m; ln -s /mnt/data/v1 latest");
    expect(pathsOf((await files.ls("/workspace")).files!)).toContain("/workspace/latest");
    expect((await files.glob("latest/*", "/workspace")).error).toContain("/workspace/latest");
    expect((await files.read("/workspace/latest/m")).content).toContain("found");
    await run("mkdir node_modules/p; rm -r node_modules/p");
    expect((await files.read("/workspace/node_modules/p/a.js")).error).toMatch(/not found/i);
  });

  test("saves what a background process wrote to /memories before the next command replaces that folder", async () => {
    const { run, sandbox } = await startSandboxes("bubblewrap");
    const stored = new Map<string, Buffer>();
    const save = async (changes: any[]) => changes.forEach(({ path, after }) => stored.set(path, after));
    const memories = { files: async () => stored, save };
    await run("(sleep 0.5; echo fact > /memories/n.md; touch written; sleep 100) &", [], { memories });
    await expect.poll(() => sandbox.list(), patiently).toHaveLength(1);
    expect((await run("cat /memories/n.md", [], { memories })).stdout).toBe("fact\n");
  });

  test("follows its thread from one kind of sandbox to another", async () => {
    const { run, restart, open, thread } = await startSandboxes("bubblewrap");
    await run("echo 1 > file; touch gone; ln -s file link");
    await restart("portable");
    await open(thread).run("echo 2 >> file; rm gone");
    await restart("bubblewrap");
    expect((await open(thread).run("echo 3 >> link; ls; cat file")).stdout).toBe("file\nlink\n1\n2\n3\n");
  });

  test("comes back whole when the data folder is lost", async () => {
    const { run, sandbox, restart, dataDir, open, thread } = await startSandboxes("bubblewrap");
    const bytes = randomBytes(3_500_000);
    await sandbox.upload("large", bytes);
    const { stdout } = await run("cp large copy; touch -d 2020-01-02 copy; sha256sum *; stat -c %Y copy");
    await restart();
    rmSync(join(dataDir, "sandbox"), { recursive: true });
    expect((await open(thread).run("sha256sum *; stat -c %Y copy")).stdout).toBe(stdout);
    expect(bytes.equals(await buffer((await open(thread).sandbox.download("copy")).content))).toBe(true);
  });

  test("outlives the thread that it was branched from, and leaves no bytes behind when both are gone", async () => {
    const { run, db, sandboxes, thread, open } = await startSandboxes("bubblewrap");
    await run("head -c 2500000 /dev/urandom > large; cp large same; echo 1 > small");
    await run("echo 2 > small");
    const chunks = async () => (await db.selectFrom("workspace_blob_chunks").select("seq").execute()).length;
    const branch = open();
    await branch.sandbox.branchFrom(thread.id, 1);
    expect(await chunks()).toBe(4);
    await sandboxes.remove(thread);
    expect((await branch.run("cmp large same && cat small")).stdout).toBe("2\n");
    await sandboxes.remove(branch.thread);
    expect(await chunks()).toBe(0);
  });

  test("of format 1 is taken over whole, and is then there on a replica too", async () => {
    const { db, dataDir, restart, replica, open } = await startSandboxes("bubblewrap");
    const thread = await touchThread(db, operator, { id: randomUUID(), name: "old", title: "" });
    const folder = join(dataDir, "sandbox/threads", thread.id);
    const files = { "go.sh": "echo ran\n", ".git/HEAD": "ref\n", "node_modules/a/index.js": "kept\n" };
    writeFiles(join(folder, "workspace"), files);
    writeFiles(folder, { "tmp/note": "temporary\n" });
    chmodSync(join(folder, "workspace/go.sh"), 0o755);
    symlinkSync("go.sh", join(folder, "workspace/link"));
    mkdirSync(join(folder, "workspace/empty"));
    // Format 1 gave a thread's folders to the user that commands run as.
    if (process.getuid?.() === 0) execFileSync("chown", ["-hR", "65533:65533", folder]);
    await restart();
    expect(existsSync(folder)).toBe(false);
    const command = "./link; cat .git/HEAD node_modules/a/index.js; rmdir empty && mkdir empty && echo empty";
    const here = open(thread);
    expect(await here.run(`${command}; cat /tmp/note`)).toMatchObject({
      stdout: "ran\nref\nkept\nempty\ntemporary\n",
      notes: [],
    });
    await here.sandbox.release();
    expect((await (await replica()).open(thread).exec({ command })).stdout).toBe("ran\nref\nkept\nempty\n");
  });

  test("gives as results no dependencies or parts of a document, with those that the answer names first", async () => {
    const { run, sandbox } = await startSandboxes("bubblewrap");
    await run(`python3 -m venv --without-pip v; git init -q; mkdir -p libs/a libs/a-1.dist-info unpacked/word pages
      touch libs/report.pdf libs/a/a.py libs/a-1.dist-info/RECORD 'unpacked/[Content_Types].xml' unpacked/word/document.xml a.docx z.pdf`);
    expect(pathsOf(await sandbox.results([], `见z.pdf。${"-".repeat(100_000)}`))).toEqual([
      "z.pdf",
      "a.docx",
      "libs/report.pdf",
    ]);
    await run("touch pages/{1..150}.png");
    const capped = pathsOf(await sandbox.results([], "The last is pages/150.png"));
    expect([capped.length, ...capped.slice(0, 3)]).toEqual([100, "pages/150.png", "a.docx", "z.pdf"]);
    expect(await read(sandbox, "v/pyvenv.cfg")).toContain("home");
  });

  test("goes on working after a command has put 30,000 files in /memories", async () => {
    const { run } = await startSandboxes("bubblewrap");
    const memories = { files: async () => new Map([["a.md", Buffer.from("kept\n")]]), save: async () => {} };
    const flood = await run("cd /memories; seq 30000 | xargs touch", [], { memories });
    expect(flood.notes).toEqual([expect.stringContaining("/memories was not saved")]);
    expect(await run("cat /memories/*; ls /memories | wc -l", [], { memories })).toMatchObject({
      stdout: "kept\n1\n",
      notes: [],
    });
  });
});
