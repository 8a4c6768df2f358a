import { SkillhostError } from "../errors/skillhost-error.ts";
import type { KeyLimits } from "./settings.ts";

/** Whose a thread, run, file or memory is. `user` is "" when a request names none. */
export interface Owner {
  tenant: string;
  user: string;
}

/** What a key may do. One with the role `metrics` gets past the guard to /metrics alone. */
export const keyRoles = ["chat", "admin", "metrics"] as const;
export type KeyRole = (typeof keyRoles)[number];

/** Who is asking. The operator is the command line, or anyone on loopback while no key exists. */
export interface Caller extends Owner {
  role: KeyRole | "operator";
  /** The API key's id; "" for the operator. */
  keyId: string;
  /** Those of the API key; the operator has none. */
  limits?: KeyLimits;
}

export const operator: Caller = { tenant: "default", user: "", role: "operator", keyId: "" };

/** The caller on behalf of the user that a request names. Only a caller who has no user yet may name one. */
export function actingAs(caller: Caller, user?: string | null): Caller {
  if (!user || user === caller.user) return caller;
  if (caller.user) {
    const message = `This request already belongs to the user "${caller.user}", by its key or its URL, and cannot name another.`;
    throw new SkillhostError(403, "user_not_allowed", message);
  }
  return { ...caller, user: checkedName("user", user) };
}

export function requireAdmin(caller: Caller): void {
  if (caller.role === "admin" || caller.role === "operator") return;
  throw new SkillhostError(403, "admin_required", "This needs a key with the role admin.");
}

/** Half a surrogate pair is refused because the databases would store it as U+FFFD, making two names one. */
export function checkedName(what: "tenant" | "user", name: string): string {
  if (/^[^\p{Cc}\p{Cs}]{1,256}$/u.test(name)) return name;
  throw new SkillhostError(400, `invalid_${what}`, `A ${what} needs 1 to 256 characters, and no control character.`);
}
