// @peculiar/x509 needs this to be loaded first.
import "reflect-metadata";
import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

/** A certificate and its private key, in PEM. */
export interface Identity {
  cert: string;
  key: string;
}

export function createAuthority(subject: string): Promise<Identity> {
  return issue(subject, 30 * 365, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
  ]);
}

/** Python 3.13 and later check strictly, and refuse a certificate that lacks its authority's key identifier. */
export async function certify(host: string, authority: Identity): Promise<Identity> {
  // Through a proxy, npm checks an address's certificate against the name localhost.
  const names: x509.JsonGeneralNames = [{ type: "dns", value: isIP(host) ? "localhost" : host }];
  if (isIP(host)) names.push({ type: "ip", value: host });
  const extensions = [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
    new x509.SubjectAlternativeNameExtension(names),
    await x509.AuthorityKeyIdentifierExtension.create(new x509.X509Certificate(authority.cert).publicKey),
  ];
  return issue("CN=skillhost proxy", 30, extensions, authority);
}

async function issue(
  subject: string,
  days: number,
  extensions: x509.Extension[],
  issuer?: Identity,
): Promise<Identity> {
  const { publicKey, privateKey } = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const issuerKey = issuer && createPrivateKey(issuer.key).export({ type: "pkcs8", format: "der" });
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: issuer ? new x509.X509Certificate(issuer.cert).subjectName : subject,
    // A sandbox's clock may be behind the server's.
    notBefore: new Date(Date.now() - DAY_MS),
    notAfter: new Date(Date.now() + days * DAY_MS),
    publicKey,
    signingKey: issuerKey
      ? await webcrypto.subtle.importKey("pkcs8", issuerKey, ALGORITHM, false, ["sign"])
      : privateKey,
    signingAlgorithm: ALGORITHM,
    extensions: [...extensions, await x509.SubjectKeyIdentifierExtension.create(publicKey)],
  });
  const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" }).toString();
  return { cert: `${certificate.toString("pem")}\n`, key };
}
