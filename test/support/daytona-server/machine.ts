import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, lstatSync, mkdirSync, readdirSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";

const run = promisify(execFile);
export const hasTwoUsers = process.getuid?.() === 0;
export const PATH = "/opt/bin:/opt/node/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/** Daytona's own image has a user with sudo. The most that sudo can give here is every capability in a namespace. */
const STOCK = {
  sudo: 'exec unshare --user --map-current-user --keep-caps env -i PATH=/usr/bin:/bin "$@"',
  python: 'exec python3 "$@"',
};

/** Where the tests do not run as root, a namespace with a read-only /skills stands in for an image's second user. */
const ONE_USER = {
  chown: ":",
  setpriv: `while [ "\${1#--}" != "$1" ]; do shift; done
    exec nsenter --target "$(cat /run/user.pid)" --user --mount --preserve-credentials --wdns="$PWD" "$@"`,
  boot: `unshare -Urm sh -c 'mount --bind -o ro,nosuid,nodev /skills /skills
      exec unshare --map-user=1000 --map-group=1000 sh -c "echo \\$\\$ >/run/user.pid; exec env -i SKILLHOST_PROCESS=skillhost sleep inf"' >/dev/null &
    until [ -s /run/user.pid ]; do sleep 0.01; done`,
};

const AS_ROOT = hasTwoUsers
  ? ["CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"].flatMap((name) => ["--cap-add", `CAP_${name}`])
  : ["--unshare-user", "--uid", "0", "--gid", "0", "--cap-add", "ALL"];

/** This machine's programs stand in for those of every image. */
function systemArguments() {
  const settings = readdirSync("/etc").filter((name) =>
    /^(alternatives|ld\.so|ssl|fonts|python3|perl|chromium)/.test(name),
  );
  const system = ["/usr", "/bin", "/sbin", "/lib", "/lib64", ...settings.map((name) => `/etc/${name}`)]
    .filter((path) => existsSync(path))
    .flatMap((path) => (lstatSync(path).isSymbolicLink() ? [] : ["--ro-bind", path, path]));
  return [
    ["--unshare-pid", "--unshare-ipc", "--unshare-net", "--die-with-parent", "--clearenv", "--setenv", "PATH", PATH],
    [...system, "--ro-bind", dirname(dirname(process.execPath)), "/opt/node"],
    // The kernel allows a new /proc only where a whole one is in view, and bwrap covers parts of its own.
    ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/run", ...(hasTwoUsers ? [] : ["--bind", "/proc", "/run/proc"])],
  ].flat();
}

/** Makes a base image in `disk`, and carries out a Dockerfile's steps on it, but for those that download. */
export async function buildImage(disk: string, dockerfile?: string) {
  for (const folder of ["etc", "home/daytona", "opt/bin", "sys/fs/cgroup", "tmp"])
    mkdirSync(join(disk, folder), { recursive: true });
  const links = ["/bin", "/sbin", "/lib", "/lib64"].filter(
    (path) => existsSync(path) && lstatSync(path).isSymbolicLink(),
  );
  await run("sh", ["-c", `chmod 1777 tmp; ${links.map((path) => `ln -s ${readlinkSync(path)} .${path}`).join("; ")}`], {
    cwd: disk,
  });
  const files = {
    "etc/passwd": "root:x:0:0::/root:/bin/bash\ndaytona:x:1000:1000::/home/daytona:/bin/bash\n",
    "etc/group": "root:x:0:\ndaytona:x:1000:\n",
    "etc/hosts": "127.0.0.1 localhost\n",
    "sys/fs/cgroup/memory.events": "oom 0\noom_kill 0\n",
  };
  for (const [path, content] of Object.entries(files)) writeFileSync(join(disk, path), content);
  for (const [name, script] of Object.entries(!dockerfile ? STOCK : hasTwoUsers ? {} : ONE_USER))
    writeFileSync(join(disk, "opt/bin", name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  for (const line of dockerfile?.trim().split("\n") ?? []) {
    if (!/^(FROM \S+|USER root|RUN \[.*\])$/.test(line)) throw new Error(`The local server does not play ${line}.`);
    if (!line.startsWith("RUN") || /\b(apt-get|pip|npm) (install|ci)\b/.test(line)) continue;
    await run("bwrap", [...AS_ROOT, "--bind", disk, "/", ...systemArguments(), ...JSON.parse(line.slice(4))]);
  }
}

export interface Image {
  folder: string;
  isStock: boolean;
}

/** One sandbox, in bwrap. It has no network but a port that leads to the socket `proxy` in `folder`/played. */
export async function createMachine(folder: string, image: Image, diskMb?: number) {
  const [disk, played] = [join(folder, "disk"), join(folder, "played")];
  mkdirSync(played, { recursive: true });
  await run("cp", ["-a", image.folder, disk]);
  const home = image.isStock ? "/home/daytona" : "/root";
  let running: Promise<() => Promise<unknown>> | undefined;

  async function boot() {
    rmSync(join(played, "toolbox"), { force: true });
    // A small disk is a file system in memory, which lasts only while the sandbox runs.
    const links = readdirSync(disk).filter((name) => lstatSync(join(disk, name)).isSymbolicLink());
    const root = diskMb
      ? [
          "--size",
          `${diskMb * 2 ** 20}`,
          "--tmpfs",
          "/",
          ...links.flatMap((name) => ["--symlink", readlinkSync(join(disk, name)), `/${name}`]),
        ]
      : ["--bind", disk, "/"];
    const script = `${diskMb ? "cp -an /run/disk/. / 2>/dev/null; chmod 1777 /tmp;" : ""}
      [ ! -x /opt/bin/boot ] || /opt/bin/boot; mkdir -p ${home}; cd ${home}; exec node /run/daemon.mjs`;
    const args = [
      image.isStock ? ["--unshare-user", "--uid", "1000", "--gid", "1000"] : AS_ROOT,
      [...root, ...systemArguments(), ...(diskMb ? ["--ro-bind", disk, "/run/disk"] : [])],
      ["--bind", played, "/run/played", "--ro-bind", join(import.meta.dirname, "daemon.mjs"), "/run/daemon.mjs"],
      ["sh", "-c", script],
    ];
    const child = spawn("bwrap", args.flat(), { stdio: ["ignore", "pipe", "inherit"] });
    const closed = once(child, "close");
    await Promise.race([once(child.stdout, "data"), closed]);
    return () => (child.kill("SIGKILL"), closed);
  }

  /** Asks the daemon, which starts with the first request. It rejects if the sandbox stops meanwhile. */
  async function ask(method: string, path: string, body: Readable | string = "") {
    await (running ??= boot());
    const sent = request({
      socketPath: join(played, "toolbox"),
      method,
      path: `/${encodeURIComponent(path)}`,
      agent: false,
    });
    (body instanceof Readable ? body : Readable.from([body])).pipe(sent.on("error", () => {}));
    const [response] = (await once(sent, "response")) as [IncomingMessage];
    return { ok: response.statusCode === 200, content: await buffer(response) };
  }

  return {
    disk,
    played,
    home,
    ask,
    /** Ends every process. The disk stays. */
    async halt() {
      const stopping = running;
      running = undefined;
      await (
        await stopping
      )?.();
    },
  };
}

export type Machine = Awaited<ReturnType<typeof createMachine>>;
