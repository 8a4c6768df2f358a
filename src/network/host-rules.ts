import { domainToASCII } from "node:url";
import ipaddr from "ipaddr.js";
import { type Address, isPublic, isWithin, parseAddress } from "./addresses.ts";
import { splitHostEntry } from "./settings.ts";

/** An entry is a name, `*.name`, `*`, an address or a CIDR range, each with an optional `:port`. */
export interface HostRules {
  /** What may be reached. An address that is not public needs an entry of its own: an address, a range or `localhost`. */
  hosts: readonly string[];
  /** May be reached whatever they resolve to. */
  privateHosts?: readonly string[];
}

interface Target {
  host: string;
  port: number;
  /** What `host` resolved to. Without it, the answer is whether the name is worth resolving. */
  address?: string;
}

type HostEntry = { port?: number } & ({ name: string } | { range: [Address, number] });

export function parseHostEntry(entry: string): HostEntry {
  const { host, ...port } = splitHostEntry(entry);
  if (host.includes("/")) return { ...port, range: ipaddr.parseCIDR(host) };
  const address = parseAddress(host);
  if (address) return { ...port, range: [address, address.toByteArray().length * 8] };
  return { ...port, name: canonicalName(host) };
}

export function mayReach({ host, port, address: resolved }: Target, { hosts, privateHosts = [] }: HostRules): boolean {
  const onPort = (entries: readonly string[]): HostEntry[] =>
    entries.map(parseHostEntry).filter((entry) => (entry.port ?? port) === port);
  const [listed, trusted] = [onPort(hosts), onPort(privateHosts)];
  if (trusted.some((entry) => namesHost(entry, host))) return true;
  if (!listed.some((entry) => namesHost(entry, host))) return false;
  const address = parseAddress(resolved ?? host);
  if (!address) return resolved === undefined;
  return isPublic(address) || [...listed, ...trusted].some((entry) => coversAddress(entry, address));
}

/** Whether any of the entries covers the host, whatever it resolves to. */
export function listsHost(entries: readonly string[], { host, port }: Target): boolean {
  return entries.map(parseHostEntry).some((entry) => (entry.port ?? port) === port && namesHost(entry, host));
}

export function targetOf({ hostname, port, protocol }: URL): Target {
  return { host: hostname, port: Number(port) || (protocol === "https:" ? 443 : 80) };
}

/** Whether an entry spells out this very name, with no wildcard. */
export function isListedByName({ host, port }: Target, { hosts }: HostRules): boolean {
  return hosts
    .map(parseHostEntry)
    .some((entry) => "name" in entry && entry.name === host && !host.includes("*") && (entry.port ?? port) === port);
}

function canonicalName(host: string): string {
  return domainToASCII(host).replace(/\.$/, "");
}

function namesHost(entry: HostEntry, host: string): boolean {
  if ("name" in entry && entry.name === "*") return true;
  const address = parseAddress(host);
  if (address) return coversAddress(entry, address);
  // The URL parser would read `listed.example/x.other.example` as its first part, and a resolver as the whole.
  if ("range" in entry || /[^\p{L}\p{N}_.-]/u.test(host)) return false;
  const name = canonicalName(host);
  return name !== "" && (entry.name.startsWith("*.") ? name.endsWith(entry.name.slice(1)) : name === entry.name);
}

function coversAddress(entry: HostEntry, address: Address): boolean {
  return "range" in entry
    ? isWithin(address, entry.range)
    : entry.name === "localhost" && address.range() === "loopback";
}
