import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import type { Database } from "../db/database.ts";

export interface Signer {
  /** A URL-safe token that any replica accepts. Whoever holds it can read the payload. */
  sign(payload: string, ttlSeconds: number): Promise<string>;
  /** The payload, or undefined if the token was altered or has expired. */
  verify(token: string): Promise<string | undefined>;
}

export function createSigner(db: Database): Signer {
  let secret: string | undefined;

  async function signed(body: string): Promise<string> {
    secret ??= await signingSecret(db);
    return `${body}.${createHmac("sha256", secret).update(body).digest("base64url")}`;
  }

  return {
    sign: (payload, ttlSeconds) =>
      signed(`${Buffer.from(payload).toString("base64url")}.${Math.floor(Date.now() / 1000 + ttlSeconds)}`),

    async verify(token) {
      const [payload = "", expiry] = token.split(".");
      const [given, expected] = [Buffer.from(token), Buffer.from(await signed(`${payload}.${expiry}`))];
      if (given.length !== expected.length || !timingSafeEqual(given, expected)) return undefined;
      return Date.now() < Number(expiry) * 1000 ? Buffer.from(payload, "base64url").toString() : undefined;
    },
  };
}

/** The first process to ask makes it, and the primary key gives every other the same one. */
async function signingSecret(db: Database): Promise<string> {
  // Reading comes first, so that links can be followed while the disk is full.
  const stored = await db
    .selectFrom("deployment_secrets")
    .select("value")
    .where("name", "=", "signing")
    .executeTakeFirst();
  if (stored) return stored.value;
  const { value } = await db
    .insertInto("deployment_secrets")
    .values({ name: "signing", value: randomBytes(32).toString("hex") })
    .onConflict((conflict) => conflict.column("name").doUpdateSet({ name: "signing" }))
    .returning("value")
    .executeTakeFirstOrThrow();
  return value;
}
