import { AGENT_SKILL_FOLDERS, dataFolderOf, folderOfSkill, HOME, WORKSPACE } from "./paths.ts";

/** The folder variables of Claude Code and Codex that are the same for every skill. */
export const FIXED_FOLDERS: Record<string, string> = {
  CLAUDE_PROJECT_DIR: WORKSPACE,
  CLAUDE_CONFIG_DIR: `${HOME}/.claude`,
  CLAUDE_CODE_TMPDIR: "/tmp",
  CODEX_HOME: `${HOME}/.codex`,
};

/** `$NAME`, `${NAME}` and `${NAME:-default}`. */
function variable(names: string): string {
  return String.raw`\$\{(?:${names})(?::-[^{}\n]{0,200})?\}|\$(?:${names})\b`;
}

const FOLDER = String.raw`[\p{L}\p{N}_](?:[\p{L}\p{N}_.-]{0,200}[\p{L}\p{N}_])?`;
const OWN_WORDS = String.raw`(?:this[-_ ]|path[-_ ]to[-_ ](?:this[-_ ])?)?skill[-_ ]?(?:base[-_ ]?)?(?:dir(?:ectory)?|root|path|folder)|path[-_ ]to[-_ ](?:this[-_ ])?skill`;
const OWN_VARIABLES = "(?:CLAUDE_)?SKILL_(?:DIR|ROOT|PATH|BASE_DIR)";
const PLUGIN_ROOT = variable("CLAUDE_PLUGIN_ROOT");
const AGENT_SKILLS = `(?:${AGENT_SKILL_FOLDERS.join("|").replaceAll(".", "\\.")})`;
/** The folders in which other runtimes keep a user's skills side by side. */
const USERS_SKILLS = String.raw`(?:${variable("CLAUDE_PLUGIN_ROOT|CLAUDE_CONFIG_DIR|CODEX_HOME")})/skills|(?:~|${variable("HOME")})/${AGENT_SKILLS}|/mnt/skills/(?:public|user|examples)`;
const PROJECTS_SKILLS = String.raw`(?:(?:${variable("CLAUDE_PROJECT_DIR")})/|(?<![\w./~}-])(?:\./)?)${AGENT_SKILLS}`;

const REFERENCE = new RegExp(
  [
    String.raw`(?:${USERS_SKILLS})/(?<installed>${FOLDER})`,
    String.raw`(?:${PROJECTS_SKILLS})/(?<inProject>${FOLDER})`,
    String.raw`(?<=\.\./)(?<sibling>${FOLDER})`,
    String.raw`(?<root>${PLUGIN_ROOT})/skills\b(?!-)`,
    String.raw`(?<own>${PLUGIN_ROOT}|${variable(OWN_VARIABLES)})`,
    String.raw`(?<data>${variable("CLAUDE_PLUGIN_DATA")})`,
    String.raw`(?:\{\{[\w -]{1,40}\}\}|\$?\{[\w -]{1,40}\}|<[\w -]{1,40}>)`,
  ].join("|"),
  "gu",
);
const FIXED_VARIABLE = new RegExp(variable(Object.keys(FIXED_FOLDERS).join("|")), "g");
const PLUGIN_FILE = new RegExp(`(?:${PLUGIN_ROOT})"?/(${FOLDER})`, "gu");
const SIBLING = new RegExp(String.raw`(?:\.\.|skills)/(${FOLDER})`, "gu");
const OWN_BRACKETED = new RegExp(String.raw`^(?:[{<]+ ?(?:${OWN_WORDS}) ?[}>]+|\{+baseDir\}+)$`, "i");

/**
 * Rewrites the ways in which skills refer to their own folder and to their siblings' into paths under /skills.
 * `folders` is `SkillInfo.folders`.
 */
export function expandPlaceholders(text: string, name: string, folders: Record<string, string> = {}): string {
  const expanded = text.replace(REFERENCE, (written, ...rest) => {
    const { installed, inProject, sibling, root, own, data }: Record<string, string | undefined> = rest.at(-1);
    if (installed) return folderOfSkill(nameOfFolder(installed, folders));
    // Any other skill in a project's folder may be one that the model is to write there.
    if (inProject && (inProject === name || Object.hasOwn(folders, inProject)))
      return folderOfSkill(nameOfFolder(inProject, folders));
    if (sibling) return nameOfFolder(sibling, folders);
    if (root) return "/skills";
    if (data) return dataFolderOf(name);
    return own || isOwnPlaceholder(written) ? folderOfSkill(name) : written;
  });
  return expanded.replace(FIXED_VARIABLE, (written) => FIXED_FOLDERS[/\w+/.exec(written)?.[0] ?? ""] ?? written);
}

/** Whether it is `{baseDir}`, `<skill-dir>` or the like. */
export function isOwnPlaceholder(text: string): boolean {
  return OWN_BRACKETED.test(text);
}

/** The name under which the skill in a folder loads. */
export function nameOfFolder(folder: string, folders: Record<string, string> = {}): string {
  return (Object.hasOwn(folders, folder) && folders[folder]) || folder;
}

/** The names that the text may be using for sibling skills' folders. */
export function mentionedFolders(text: string): string[] {
  return [...new Set(Array.from(text.matchAll(SIBLING), (match) => match[1] ?? ""))];
}

/** The files and folders at the top of its plugin that the text names. */
export function mentionedPluginFiles(text: string): string[] {
  return Array.from(text.matchAll(PLUGIN_FILE), (match) => match[1] ?? "");
}

/** Puts what followed `/name` in place of `$ARGUMENTS`, and its Nth word in place of `$ARGUMENTS[N]`. */
export function fillArguments(body: string, args: string): string {
  const words = Array.from(args.matchAll(/"([^"]*)"|'([^']*)'|\S+/g), (match) => match[1] ?? match[2] ?? match[0]);
  return body.replace(/\$ARGUMENTS(?:\[(\d+)\]|\b)|\$\{ARGUMENTS\}/g, (_written, index?: string) =>
    index === undefined ? args : (words[Number(index)] ?? ""),
  );
}
