import { readFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { packageFile, skillTemplate, writeNewFiles } from "./templates.ts";

const CONFIG = `# yaml-language-server: $schema=./skillhost.schema.json
agents:
  default:
    prompt: You are a helpful assistant.
`;

const MANIFEST = `# What \`skillhost serve\` and \`skillhost seed\` load. Later sources win.
sources:
  - ../skills
  # - anthropics/skills
`;

export function define(command: Command): void {
  command.argument("[folder]", "where to write it", ".").action(async (folder: string) => {
    const skill = Object.entries(skillTemplate("word-count")).map(([path, content]) => [
      join("skills/word-count", path),
      content,
    ]);
    await writeNewFiles(resolve(folder), {
      "skillhost.yaml": CONFIG,
      "skillhost.schema.json": await packageFile("skillhost.schema.json"),
      "seed/manifest.yaml": MANIFEST,
      ".env": await packageFile(".env.example"),
      ".gitignore": ".env\n.skillhost/\n",
      ...Object.fromEntries(skill),
    });
    if (!/^\/?\.env\*?\s*$/m.test(await readFile(join(folder, ".gitignore"), "utf8")))
      console.log("Add .env to your .gitignore, since it will hold keys.");
    console.log(`Next: put a model's key in ${join(folder, ".env")}, and run \`skillhost serve\` there.`);
  });
}
