import { join } from "node:path";
import { keyOf, putFile } from "../../../src/sandbox/folder-cache.ts";
import { bootstrap, cache, SUITE } from "./host.ts";

export const ENGINE_PORT = 2375;

const PACKAGES = [
  "linux-image-cloud-amd64",
  "systemd-sysv",
  "udev",
  "iproute2",
  // logind needs D-Bus to turn a press of the power button into a clean shutdown.
  "dbus",
  "docker.io",
  "iptables",
  "apparmor",
];

const FILES = {
  "etc/hostname": "machine\n",
  "etc/hosts": "127.0.0.1 localhost machine\n",
  "etc/resolv.conf": "nameserver 10.0.2.3\n",
  "etc/systemd/network/eth0.network": "[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n",
  // The port has no authentication, so it is bound to the device that qemu forwards to, which containers are not on.
  "etc/systemd/system/docker-tcp.socket": `[Socket]
ListenStream=0.0.0.0:${ENGINE_PORT}
BindToDevice=eth0
Service=docker.service
[Install]
WantedBy=sockets.target
`,
  "etc/systemd/system/docker.service.d/tcp.conf": "[Unit]\nRequires=docker-tcp.socket\nAfter=docker-tcp.socket\n",
};

const FINISH = `cp -r --remove-destination "$out/files/." "$root"
  chroot "$root" systemctl enable systemd-networkd docker-tcp.socket docker
  chroot "$root" systemctl mask systemd-networkd-wait-online apt-daily.timer apt-daily-upgrade.timer fstrim.timer
  cp "$root"/boot/vmlinuz-* "$out/kernel"; cp "$root"/boot/initrd.img-* "$out/initrd"
  mke2fs -q -t ext4 -d "$root" "$out/disk.raw" 32G`;

/** A folder with the machine's `kernel`, `initrd` and `disk.raw`. */
export function systemFolder() {
  return cache.get(keyOf("system", SUITE, PACKAGES, FILES, FINISH), async (folder) => {
    for (const [path, content] of Object.entries(FILES)) await putFile(join(folder, "files"), path, content);
    await bootstrap(folder, PACKAGES, FINISH);
  });
}
