import { readFile } from "node:fs/promises";
import { rootCertificates } from "node:tls";
import type { Logger } from "pino";
import type { Database } from "../../db/database.ts";
import { messageOf } from "../../errors/skillhost-error.ts";
import type { Identity } from "./certificates.ts";

const SYSTEM_BUNDLES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

/** The deployment's certificate authority. The first replica to ask makes it, and the primary key settles a race. */
export async function loadAuthority(db: Database): Promise<Identity> {
  const columns = ["certificate as cert", "private_key as key"] as const;
  const stored = await db.selectFrom("certificate_authority").select(columns).executeTakeFirst();
  if (stored) return stored;
  const { cert, key } = await (await import("./certificates.ts")).createAuthority("CN=skillhost proxy authority");
  return db
    .insertInto("certificate_authority")
    .values({ id: 1, certificate: cert, private_key: key })
    .onConflict((conflict) => conflict.column("id").doUpdateSet({ id: 1 }))
    .returning(columns)
    .executeTakeFirstOrThrow();
}

/** The authorities that the server trusts, in PEM: Node's own, and those that the system and the operator add. */
export async function loadTrust(
  env: NodeJS.ProcessEnv,
  files: string[],
  log: Logger,
): Promise<{ roots: string[]; added: string[] }> {
  const named = [env.NODE_EXTRA_CA_CERTS, env.SSL_CERT_FILE, env.REQUESTS_CA_BUNDLE, ...files].flatMap(
    (file) => file || [],
  );
  const texts = await Promise.all(
    [...new Set([...named, ...SYSTEM_BUNDLES])].map((file) =>
      readFile(file, "utf8").catch((error: unknown) => {
        if (named.includes(file)) log.warn(`Cannot read the certificates in ${file}: ${messageOf(error)}`);
        return "";
      }),
    ),
  );
  const roots = certificatesIn(rootCertificates);
  const added = [...certificatesIn(texts)].filter(([digits]) => !roots.has(digits));
  return { roots: [...roots.values()], added: added.map(([, pem]) => pem) };
}

/** Keyed by their base64 digits, since bundles break the same certificate's lines at different widths. */
function certificatesIn(texts: readonly string[]): Map<string, string> {
  const found = texts.join("\n").matchAll(/-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g);
  return new Map(Array.from(found, ([pem, digits = ""]) => [digits.replace(/\s+/g, ""), `${pem}\n`]));
}
