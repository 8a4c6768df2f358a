import { posix } from "node:path";
import { quote } from "../../shell/quote.ts";
import { HOME, type Process, SUPPORT, VENV, WORKSPACE } from "../provider.ts";
import type { SandboxSettings } from "../settings.ts";
import { PROCESS_MARKER } from "./process-tree.ts";

const VARIABLES = {
  HOME,
  USER: "user",
  LANG: "C.UTF-8",
  // Otherwise what Python has printed is lost when a time-out ends it, and nothing streams.
  PYTHONUNBUFFERED: "1",
  PIP_DISABLE_PIP_VERSION_CHECK: "1",
  PIP_RETRIES: "1",
  UV_LINK_MODE: "copy",
  UV_PYTHON_DOWNLOADS: "never",
  npm_config_prefix: `${HOME}/.local`,
  npm_config_fetch_retries: "0",
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_update_notifier: "false",
  NODE_PATH: `${HOME}/.local/lib/node_modules`,
  GIT_CONFIG_SYSTEM: `${SUPPORT}/gitconfig`,
  PLAYWRIGHT_BROWSERS_PATH: `${SUPPORT}/browsers`,
  PUPPETEER_EXECUTABLE_PATH: `${SUPPORT}/chromium`,
  PUPPETEER_SKIP_DOWNLOAD: "1",
};

/**
 * The bash that turns an empty environment into a command's, and then becomes its shell, on any real sandbox.
 * `path` is where the system's programs are, and `env` the provider's own variables.
 */
export function launchScript(
  process: Process,
  { path, env }: { path: string[]; env: Record<string, string> },
  { max_processes, max_file_mb }: Partial<SandboxSettings> & Pick<SandboxSettings, "max_file_mb">,
): string {
  const { before, after } = process.path;
  const nodeOptions = [env.NODE_OPTIONS, process.env.NODE_OPTIONS].filter(Boolean).join(" ");
  const all = Object.entries({
    ...VARIABLES,
    PATH: [`${SUPPORT}/bin`, ...before, `${VENV}/bin`, `${HOME}/.local/bin`, ...path, ...after].join(":"),
    ...process.env,
    ...env,
    ...(nodeOptions && { NODE_OPTIONS: nodeOptions }),
    [PROCESS_MARKER]: process.id,
    SKILLHOST_COMMAND: process.command,
  }).map(([name, value]) => ({ isShells: /^[a-z_]\w*$/i.test(name), word: quote(`${name}=${value}`) }));
  const words = (isShells: boolean): string[] => all.flatMap((one) => (one.isShells === isShells ? one.word : []));
  const aliases = process.aliases.map((alias) => `${HOME}/${alias}`);
  return [
    "unset LC_ALL; umask 022",
    `[ -x ${WORKSPACE} ] || chmod u+rwx ${WORKSPACE}; cd ${WORKSPACE}`,
    ...aliases.map(
      (link) => `[ -e ${link} ] || { mkdir -p ${posix.dirname(link)} && ln -s /skills ${link}; } 2>/dev/null`,
    ),
    ...process.folders.map((folder) => `[ -e ${quote(folder)} ] || mkdir -p ${quote(folder)} 2>/dev/null`),
    `ulimit -c 0 ${max_processes ? `-u ${max_processes} ` : ""}-f ${Math.ceil(max_file_mb * 1024)} 2>/dev/null`,
    // Values stay out of every list of processes. So does the command, which `pkill -f` would otherwise find in its own shell.
    `export ${words(true).join(" ")}`,
    // npm's settings for a scope have names that a shell cannot give to a variable.
    `exec ${words(false).length > 0 ? `/usr/bin/env ${words(false).join(" ")} ` : ""}/bin/bash -c 'export -n SKILLHOST_COMMAND; eval "$SKILLHOST_COMMAND"' bash`,
  ].join("\n");
}
