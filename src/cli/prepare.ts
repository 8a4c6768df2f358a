import { spawnSync } from "node:child_process";
import { delimiter } from "node:path";
import type { Command } from "commander";
import { SkillhostError } from "../errors/skillhost-error.ts";
import { findProgram, type Manager, packagesOf, readStandardSet } from "../sandbox/environment/standard-set.ts";
import { systemPath } from "../sandbox/providers/bubblewrap/host-system.ts";
import { askedProvider } from "../sandbox/providers/choose-provider.ts";
import { loadSettings, type Settings } from "../service/settings.ts";
import { withScratchSandboxes } from "./scratch-sandboxes.ts";

const BUBBLEWRAP = { name: "bubblewrap", finds: "bwrap" };

/** For each package manager, the commands that install packages. Their names follow the last one. */
const MANAGERS: { manager: Manager; commands: string[] }[] = [
  {
    manager: "apt",
    commands: ["apt-get update", "env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends"],
  },
  { manager: "dnf", commands: ["dnf install --assumeyes"] },
  { manager: "pacman", commands: ["pacman --sync --needed --noconfirm"] },
];

export function define(command: Command): void {
  command
    .option("--system", "also install bubblewrap and the standard programs, with this machine's package manager")
    .action(async ({ system }: { system?: boolean }) => {
      const settings = await loadSettings();
      if (system) installPrograms(settings);
      await withScratchSandboxes(settings, async (sandboxes) => {
        await sandboxes.prepare((line) => console.log(line));
        console.log([`The ${sandboxes.kind} sandbox is ready.`, ...sandboxes.limitations].join("\n  "));
      });
    });
}

function installPrograms({ env, config }: Settings): void {
  if (process.platform !== "linux" || !["auto", "bubblewrap"].includes(askedProvider(env)))
    return console.log("The sandbox does not use this machine's programs, so none are installed.");
  const path = env.PATH?.split(delimiter) ?? [];
  const missing = [
    ...(findProgram(BUBBLEWRAP, path) ? [] : [BUBBLEWRAP]),
    ...readStandardSet(config.sandbox).programs.filter((program) => !findProgram(program, systemPath(config.sandbox))),
  ];
  if (missing.length === 0) return console.log("bubblewrap and the standard programs are installed.");
  const found = MANAGERS.find(({ manager }) => findProgram({ name: manager }, path));
  if (!found) {
    const names = missing.map(({ name }) => name).join(", ");
    return console.log(`This machine has none of apt, dnf and pacman. Install these in its own way: ${names}.`);
  }
  const sudo = process.getuid?.() === 0 ? [] : ["sudo"];
  const commands = found.commands.map((command) => [...sudo, ...command.split(" ")]);
  commands.at(-1)?.push(...new Set(missing.flatMap((program) => packagesOf(program, found.manager))));
  console.log(["Installing system programs with:", ...commands.map((words) => words.join(" "))].join("\n  "));
  // One source that cannot be refreshed need not stop the installation, so only the last command decides.
  const last = commands.map(([program = "", ...args]) => spawnSync(program, args, { stdio: "inherit", env })).at(-1);
  if (last?.status === 0) return;
  const cause = last?.error ? ` (${last.error.message})` : "";
  const message = `The system programs could not be installed${cause}. Have an administrator run the commands above. skillhost also starts without them, and then says what it lacks.`;
  throw new SkillhostError(500, "install_failed", message);
}
