import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { messageOf, SkillhostError } from "../../../errors/skillhost-error.ts";

/** The user and group that a command sees itself as. */
export const USER_ID = 1000;
/** What commands run as when the server is root: an id that no account or service is given. */
const UNPRIVILEGED_ID = 65_533;

/** A way to run bwrap that works on this machine. */
export interface Isolation {
  program: string;
  args: string[];
  /** What starts the command, inside. */
  wrapper: string[];
  /** Who must own the folders that commands write, if not the server's user. */
  owner?: number;
}

const COMMON =
  "--unshare-ipc --unshare-pid --unshare-net --unshare-uts --unshare-cgroup-try --hostname sandbox --die-with-parent --cap-drop ALL";
const AS_USER = `--unshare-user --uid ${USER_ID} --gid ${USER_ID}`;
export const DEVICES = ["--proc", "/proc", "--dev", "/dev"];

const ways = {
  // Root in a user namespace is still the owner of the host's devices, and is exempt from the limit on processes.
  // The namespace that unshare then makes gives each sandbox a count of processes of its own.
  leavingRoot: {
    args: `${COMMON} --cap-add CAP_SETUID --cap-add CAP_SETGID`.split(" "),
    wrapper: [
      `/usr/bin/setpriv --reuid=${UNPRIVILEGED_ID} --regid=${UNPRIVILEGED_ID} --clear-groups --inh-caps=-all --pdeathsig=keep`,
      `/usr/bin/unshare --map-user=${USER_ID} --map-group=${USER_ID}`,
    ].flatMap((line) => line.split(" ")),
    owner: UNPRIVILEGED_ID,
  },
  withoutNesting: { args: `${COMMON} ${AS_USER} --disable-userns`.split(" "), wrapper: [] },
  // For bwrap before 0.8, and containers whose /proc/sys is read-only.
  plain: { args: `${COMMON} ${AS_USER}`.split(" "), wrapper: [] },
};

/** Tries the strictest way first. */
export async function findIsolation(env: NodeJS.ProcessEnv): Promise<Isolation> {
  if (process.platform !== "linux") throw unavailable("it runs only on Linux.");
  const program = env.PATH?.split(delimiter)
    .map((folder) => join(folder, "bwrap"))
    .find(existsSync);
  if (!program)
    throw unavailable("bwrap is not on PATH. Run `skillhost prepare --system`, or install the bubblewrap package.");
  let reason = "";
  for (const way of [...(process.getuid?.() === 0 ? [ways.leavingRoot] : []), ways.withoutNesting, ways.plain]) {
    try {
      const args = [
        ...way.args,
        "--ro-bind",
        "/",
        "/",
        ...DEVICES,
        "--chdir",
        "/",
        ...way.wrapper,
        "/bin/bash",
        "-c",
        ":",
      ];
      await promisify(execFile)(program, args, { env: {} });
      return { program, ...way };
    } catch (error) {
      reason = messageOf(error).trim().split("\n").at(-1) ?? "";
    }
  }
  throw unavailable(`${causeOf(reason)} It said: ${reason}`);
}

function causeOf(complaint: string): string {
  if (/mount proc|\/proc: Operation not permitted/i.test(complaint))
    return "parts of /proc are masked here, as in a container, so it cannot mount one of its own. Give the container `--security-opt systempaths=unconfined`.";
  if (/uid map|RTM_NEWADDR/.test(complaint))
    return "AppArmor keeps it from using user namespaces, as on Ubuntu 24.04. Give bwrap a profile: see docs/sandboxes.md.";
  return /namespace/i.test(complaint) ? "it needs unprivileged user namespaces." : "it does not start.";
}

function unavailable(reason: string): SkillhostError {
  return new SkillhostError(503, "sandbox_unavailable", `bubblewrap cannot be used: ${reason}`);
}
