import { posix } from "node:path";
import { quote } from "../../../shell/quote.ts";
import { SUPPORT, VENDOR_FOLDERS } from "../../provider.ts";
import { type HostSystem, mount } from "./host-system.ts";
import { DEVICES, type Isolation } from "./isolation.ts";
import { CONTROL, INIT, PROXY_SOCKET, SUPERVISOR } from "./supervisor.ts";

const ETC_FILES = ["passwd", "group", "hosts"];
const PROXY_PORT = 3128;

const BRIDGE = `${quote(process.execPath)} ${SUPPORT}/proxy-bridge.mjs ${PROXY_SOCKET}`;

/**
 * The files in INIT, by their paths under SUPPORT. Programs speak to a proxy over TCP, and only a Unix socket leads out.
 * The bridge between them is Node, which takes 40 ms and 40 MB to start. So Perl, which takes one of each, listens, and
 * starts the bridge when a connection comes.
 */
export const INIT_FILES = {
  "init/start.pl": `socket S, 2, 1, 0 and bind S, pack "SnC4x8", 2, ${PROXY_PORT}, 127, 0, 0, 1 and listen S, 511 or die $!;
exec "/bin/bash", "${INIT}/supervise" if fork;
open STDIN, "<&S"; $SIG{$_} = "IGNORE" for qw(TERM HUP INT);
system "/bin/bash", "${INIT}/bridge" and sleep 1 while select my $waiting = "\\1", undef, undef, undef`,
  "init/start.sh": `read -r _ < <(${BRIDGE} ${PROXY_PORT} </dev/null; :); . ${INIT}/supervise`,
  "init/supervise": SUPERVISOR,
  "init/bridge": `exec ${BRIDGE}`,
};

/** The host's side of one sandbox. Each record is from a path in the sandbox to one on the host. */
export interface Site {
  isolation: Isolation;
  system: HostSystem;
  writable: Record<string, string>;
  readable: Record<string, string>;
  /** From a path in the sandbox to the one there that it leads to. */
  links: Record<string, string>;
}

/** bwrap's arguments up to the program that it starts. */
export function sandboxArguments({ isolation, system, writable, readable, links }: Site): string[] {
  const etc = ETC_FILES.map((name) => [`/etc/${name}`, posix.join(SUPPORT, name)] as const);
  const bind = (option: string, paths: Record<string, string>): string[] =>
    Object.entries(paths).flatMap(([path, folder]) => mount(option, folder, path));
  return [
    isolation.args,
    DEVICES,
    bind("--bind", { ...writable, "/dev/shm": writable["/tmp"] ?? "" }),
    system.mounts,
    bind("--ro-bind", readable),
    ...[...etc, ...Object.entries({ ...VENDOR_FOLDERS, ...links })].map(([path, target]) =>
      mount("--symlink", target, path),
    ),
    // Both are in memory, where what a command wrote would count against no limit.
    ["--remount-ro", "/", "--remount-ro", "/dev"],
    ["--setenv", "PATH", system.path.join(":"), "--setenv", "LC_ALL", "C"],
    ["--chdir", "/", "--", ...isolation.wrapper],
  ].flat();
}

/** As the first process, the supervisor gets no signal from within, whatever a command kills. */
export function supervisorArguments(site: Site, control: string): string[] {
  const { perl } = site.system;
  const program = perl ? [perl, `${INIT}/start.pl`] : ["/bin/bash", `${INIT}/start.sh`];
  return [
    "--as-pid-1",
    ...sandboxArguments({ ...site, readable: { ...site.readable, [CONTROL]: control } }),
    ...program,
  ];
}
