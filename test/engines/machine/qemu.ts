import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ENGINE_PORT } from "./disk.ts";

const BOOT_MS = 300_000;
const SHUTDOWN_MS = 120_000;

export interface Booted {
  /** The engine's address, as host:port. */
  address: string;
  /** Ends the machine at once. */
  kill(): Promise<void>;
  /** Ends the machine once it has written everything to its disk. */
  shutDown(): Promise<void>;
}

/** Boots the kernel in the folder `system` on a qcow2 disk, and waits for the engine. Only a kept disk is written. */
export async function boot(system: string, disk: string, { isKept }: { isKept: boolean }): Promise<Booted> {
  const args = [
    ...accelerators().map((name) => ["-accel", name]),
    ["-cpu", "max", "-smp", "2", "-m", "4G"],
    ["-nodefaults", "-no-reboot", "-display", "none", "-serial", "mon:stdio", "-device", "virtio-rng-pci"],
    ["-kernel", join(system, "kernel"), "-initrd", join(system, "initrd")],
    ["-append", "root=/dev/vda rw console=ttyS0 net.ifnames=0 panic=-1 quiet"],
    ["-drive", `file=${disk.replaceAll(",", ",,")},if=virtio,cache=unsafe,snapshot=${isKept ? "off" : "on"}`],
    ["-nic", `user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:0-:${ENGINE_PORT}`],
  ].flat();
  // The kernel ends qemu when this process ends, even by SIGKILL.
  const qemu = spawn("setpriv", ["--pdeathsig", "KILL", "qemu-system-x86_64", ...args]);
  const closed = new Promise<void>((resolve) => qemu.once("close", () => resolve()));
  let output = "";
  const note = (text: unknown) => (output = (output + String(text)).slice(-20_000));
  for (const source of [qemu, qemu.stdin]) source.on("error", note);
  for (const stream of [qemu.stdout, qemu.stderr]) stream.on("data", note);

  async function kill() {
    qemu.kill("SIGKILL");
    await closed;
  }

  async function shutDown() {
    qemu.stdin.write("system_powerdown\n");
    await Promise.race([closed, sleep(SHUTDOWN_MS, undefined, { ref: false })]);
    await kill();
    if (qemu.exitCode !== 0) throw new Error(`The test machine did not shut down. It wrote:\n${output}`);
  }

  // Ctrl-A c opens qemu's monitor, which tells the port that qemu took, so no other listener is mistaken for ours.
  qemu.stdin.write("\x01cinfo usernet\n");
  let port: string | undefined;
  const deadline = Date.now() + BOOT_MS;
  while (qemu.exitCode === null && qemu.signalCode === null && Date.now() < deadline) {
    port ??= /HOST_FORWARD\]\s+\d+\s+127\.0\.0\.1\s+(\d+)\s/.exec(output)?.[1];
    if (port && (await answers(`127.0.0.1:${port}`))) return { address: `127.0.0.1:${port}`, kill, shutDown };
    await sleep(250);
  }
  await kill();
  throw new Error(`The test machine's Docker engine did not start. The machine wrote:\n${output}`);
}

/**
 * qemu takes the first that it can open. Without the CPU's support, as under PVM, /dev/kvm can open and yet fail to run
 * an ordinary kernel.
 */
function accelerators() {
  return /\b(vmx|svm)\b/.test(readFileSync("/proc/cpuinfo", "utf8")) ? ["kvm", "tcg"] : ["tcg"];
}

async function answers(address: string) {
  try {
    const response = await fetch(`http://${address}/_ping`, { signal: AbortSignal.timeout(2000) });
    return (await response.text()) === "OK";
  } catch {
    return false;
  }
}
