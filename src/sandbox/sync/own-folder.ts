import { posix } from "node:path";
import { parseCommand } from "../../shell/parse-command.ts";
import { folderOfSkill } from "../../skills/paths.ts";
import { expandPlaceholders } from "../../skills/placeholders.ts";
import { isUnder } from "../files/paths.ts";
import type { ThreadFiles } from "../files/thread-files.ts";
import { WORKSPACE } from "../provider.ts";
import type { Chosen } from "./skill-sync.ts";

const FOLDER_VARIABLES = ["SKILL_DIR", "CLAUDE_SKILL_DIR", "SKILL_ROOT", "SKILL_PATH", "SKILL_BASE_DIR"];
/** A word that starts as a path into a skill's folder does on some other runtime. The shell fills in variables. */
const FOREIGN_PATH = /(?<=^|[\s"'=])(?:~|\$HOME|\$\{HOME\}|\.|\/mnt|[{<]+[\w-]+[}>]+)[^\s"'$;|&()<>]*/g;
const PATH_WORD = /[\p{L}\p{N}_./-]+/gu;
const INTERPRETER = /^(python[\d.]*|node|bash|sh|uv|npx|bun|tsx|ruby|perl)$/;
const LEADS_TO_SCRIPT = /^(-.*|run|python3?|bun|tsx)$/;

/** The relative paths that a command spells out, alone or after a variable. */
function pathsIn(command: string): string[] {
  const words = command.replace(/\$\w+/g, " ").match(PATH_WORD) ?? [];
  return words.map((word) => word.replace(/^\.?\//, ""));
}

/** Puts first the skill that "its own folder" means: one that has a file which the command names. */
export function ownerFirst(chosen: Chosen[], command: string): Chosen[] {
  if (chosen.length < 2) return chosen;
  const paths = pathsIn(command);
  const named = chosen.filter(({ skill }) => command.includes(`skills/${skill.name}`));
  const owner = (named.length > 0 && !/SKILL_|PLUGIN_ROOT|baseDir|skill[-_]dir/.test(command) ? named : chosen).find(
    ({ profile }) => paths.some((path) => profile.paths.has(path)),
  );
  return owner ? [owner, ...chosen.filter((other) => other !== owner)] : chosen;
}

export function folderVariables(name: string, command: string): Record<string, string> {
  const folder = folderOfSkill(name);
  // A plugin keeps its skills under skills/, and a plugin of one skill is that skill's folder.
  const CLAUDE_PLUGIN_ROOT = /CLAUDE_PLUGIN_ROOT\}?"?\/skills\//.test(command) ? "/." : folder;
  return { ...Object.fromEntries(FOLDER_VARIABLES.map((variable) => [variable, folder])), CLAUDE_PLUGIN_ROOT };
}

/** Instructions say `from core.x import y`, as if the model's own code ran in the skill's folder. */
export function importableFolders(chosen: Chosen[]): string[] {
  return chosen
    .filter(({ runnable, profile }) => runnable && profile.hasPython)
    .map(({ skill }) => folderOfSkill(skill.name));
}

/** Rewrites paths that a model copied from a skill's other files, which it reads as they were written. */
export function fillPlaceholders(command: string, { skill }: Chosen, chosen: Chosen[]): string {
  // A here-document's text is the user's.
  const end = command.includes("<<") ? command.indexOf("<<") : command.length;
  const filled = command.slice(0, end).replace(FOREIGN_PATH, (word) => {
    const path = expandPlaceholders(word, skill.name, skill.info.folders);
    return chosen.some((one) => isUnder(path, folderOfSkill(one.skill.name))) ? path : word;
  });
  return filled + command.slice(end);
}

/**
 * Points a command at the skill's folder where the skill's instructions assume that it is the working folder. Only a
 * script that is being run is moved, and never when the workspace has that file.
 */
export async function pointAtSkill(command: string, { skill, profile }: Chosen, files: ThreadFiles): Promise<string> {
  const folder = folderOfSkill(skill.name);
  // Some instructions start from the root of the skill's repository.
  const inSkill = (path: string): string => posix.normalize(path).replace(`skills/${skill.name}/`, "");
  if (!pathsIn(command.replaceAll(`${folder}/`, "..")).some((path) => profile.paths.has(inSkill(path)))) return command;
  const commands = parseCommand(command)?.commands.map(({ words }) => words.map((word) => word.value)) ?? [];
  if (commands.some(([program]) => program === "cd" || program === "pushd")) return command;

  const scripts = commands.flatMap(([program = "", ...args]) => {
    const script = INTERPRETER.test(program) ? args.find((arg) => !LEADS_TO_SCRIPT.test(arg)) : program;
    return script && profile.paths.has(inSkill(script)) && (script.includes("/") || script !== program) ? [script] : [];
  });
  let pointed = command;
  for (const script of new Set(scripts)) {
    // A mention that does not run the file may be what makes it.
    if (command.split(posix.normalize(script)).length - 1 !== scripts.filter((run) => run === script).length) continue;
    const inWorkspace = await files.list(posix.join(WORKSPACE, script), false).then(
      () => true,
      () => false,
    );
    if (!inWorkspace) pointed = pointed.replaceAll(script, () => posix.join(folder, inSkill(script)));
  }
  return pointed;
}

/** What to tell the model when a command seems to have tripped over the skill's folder. */
export function folderNotes(command: string, output: string, failed: boolean, chosen: Chosen[]): string[] {
  const [owner] = chosen;
  if (!owner) return [];
  const folder = folderOfSkill(owner.skill.name);
  const refusal = output.split("\n").find((line) => /Read-only file system|EROFS/i.test(line));
  // A relative path in it is the skill's too, since every other working folder can be written.
  if (refusal && (refusal.includes("/skills/") || !/(^|[\s'"])\//.test(refusal))) {
    return [
      `A skill's folder is read-only. If it must be written to, copy it to the workspace and run it there: cp -r ${folder} ${WORKSPACE}/ && cd ${WORKSPACE}/${owner.skill.name}`,
    ];
  }
  if (!failed || !/No such file|ENOENT|Cannot find module|No module named|not found/.test(output)) return [];
  const words = command.match(PATH_WORD) ?? [];
  const relative = words
    .flatMap((word) => [posix.normalize(word), `${word.replaceAll(".", "/")}.py`])
    .find((path) => owner.profile.paths.has(path));
  if (!relative || /\bcd\s/.test(command)) return [];
  return [
    `Commands start in ${WORKSPACE}, and ${relative} is in ${folder}. Give its full path, or start with: cd ${folder} &&`,
  ];
}
