import { text } from "node:stream/consumers";
import { quote } from "../../../shell/quote.ts";
import { type Exit, MB, type Mount, type Process, type Sandbox, type SandboxOwner } from "../../provider.ts";
import type { SandboxSettings } from "../../settings.ts";
import { shellFiles } from "../../workspace/shell-files.ts";
import { launchScript } from "../launch-script.ts";
import { packFolders, unpackFolder } from "./folders.ts";
import { KEPT, USER_ID } from "./image.ts";
import { JOBS } from "./job-scripts.ts";
import { type Backend, Jobs } from "./jobs.ts";

const MOUNTS = `${KEPT}/mounts.json`;
const STAGE = `${KEPT}/stage`;

export interface RemoteOptions {
  config: SandboxSettings;
  /** What every command needs, such as SUPPORT. They go with the first mounts that are asked for. */
  mounts: Mount[];
  notify: SandboxOwner["notify"];
  /** Gives up a sandbox whose disk is full. */
  onFull: () => Promise<never>;
}

export interface RemoteSandbox extends Pick<Sandbox, "files" | "mount" | "hasProcesses"> {
  /** `env` has the provider's own variables. Those of the backend's shell are inherited. */
  run(process: Process, env: Record<string, string>): Promise<Exit>;
  /** As `Installer.run`. */
  install(process: Process, env: Record<string, string>, mounts: Mount[], target: Mount): Promise<Exit>;
}

/** Gives files, mounts and lasting processes to a running deepagents sandbox. */
export async function attach(backend: Backend, options: RemoteOptions): Promise<RemoteSandbox> {
  const { config, notify } = options;
  const jobs = new Jobs(backend, options.onFull);
  const asRoot = (script: string, input?: AsyncIterable<Buffer>): Promise<string> =>
    text(jobs.script(`set -e; ${script}`, input, true));
  const [path = "", record] = (
    await asRoot(`echo "$PATH"; [ ! -e ${MOUNTS} ] || cat ${MOUNTS}
      find ${JOBS} -mindepth 1 -maxdepth 1 \\( -name 'script-*' -mmin +5 -o -mtime +0 \\) -exec rm -rf {} +`)
  ).split("\n");
  /** The key of what is at each path, or "" where that is not known. */
  let held = new Map<string, string>(record ? JSON.parse(record) : []);

  async function mount(wanted: Mount[], only: boolean): Promise<void> {
    const all = new Map([...options.mounts, ...wanted].map((one) => [one.path, one]));
    const missing = [...all.values()].filter((one) => held.get(one.path) !== one.key);
    const unwanted = [...held.keys()].filter((path) => only && path.startsWith("/skills/") && !all.has(path));
    if (missing.length + unwanted.length === 0) return;
    for (const path of [...unwanted, ...missing.map((one) => one.path)]) held.set(path, "");
    const after = new Map([...held, ...missing.map((one) => [one.path, one.key] as const)]);
    for (const path of unwanted) after.delete(path);
    const note = (state: typeof held): string =>
      `printf %s ${quote(JSON.stringify([...state]))} >${MOUNTS}.new; mv ${MOUNTS}.new ${MOUNTS}`;
    const script = [
      `rm -rf ${STAGE}; mkdir ${STAGE}; tar -x -p --no-same-owner --warning=no-timestamp -C ${STAGE}`,
      note(held),
      ...unwanted.map((path) => `rm -rf ${quote(path)}`),
      ...missing.map(({ path }, n) => `to=${quote(path)}; rm -rf "$to"; mkdir -p "\${to%/*}/"; mv ${STAGE}/${n} "$to"`),
      note(after),
    ];
    await asRoot(script.join("\n"), packFolders(missing.map(({ folder }, n) => [String(n), folder])));
    held = after;
  }

  async function run(process: Process, env: Record<string, string>): Promise<Exit> {
    const script = launchScript(process, { path: path.split(":"), env }, config);
    const exit = await jobs.command(process, script, Math.ceil(config.max_output_mb * MB));
    if (exit !== "lost") return exit;
    if (!process.signal.aborted) notify("The sandbox stopped before the command ended. The command was not run again.");
    return { exitCode: 137 };
  }

  return {
    mount,
    run,
    files: shellFiles((script, input) => jobs.script(script, input)),
    hasProcesses: () => jobs.hasProcesses(),

    async install(process, env, mounts, { path, folder }) {
      await Promise.all([mount(mounts, false), asRoot(`mkdir -p ${path}; chown ${USER_ID}:${USER_ID} ${path}`)]);
      const exit = await run(process, env);
      if (exit.exitCode === 0)
        await unpackFolder(jobs.script(`tar -c --hard-dereference -C ${path} .`), folder, config.disk_mb * MB);
      return exit;
    },
  };
}
