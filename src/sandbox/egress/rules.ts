import type { IncomingHttpHeaders } from "node:http";
import { unescape } from "node:querystring";
import { SkillhostError } from "../../errors/skillhost-error.ts";
import { type HostRules, mayReach } from "../../network/host-rules.ts";
import { globMatcher } from "../../text/glob.ts";
import type { Access } from "./egress.ts";
import type { Secret } from "./grants.ts";
import { type Login, portOf } from "./indexes.ts";
import { formsOf } from "./mask.ts";

/** Headers whose meaning is known and is not a credential. Servers store, split and reword these in their replies. */
const NO_CREDENTIAL =
  /^((accept|content|if|sec|access-control|x-forwarded)(-.+)?|user-agent|referer|origin|from|via|forwarded|range|prefer|link|slug|date|cache-control|pragma|destination)$/;
/** Headers by which a server may take a request for another. CGI reads an underscore as a hyphen. */
const OVERRIDE = /method|override|(original|rewrite|forwarded)[-_](ur[li]|path|prefix|host)|^(forwarded|destination)$/;
const INDEX_HEADERS = /^(accept|accept-encoding|user-agent|range|if-.+|cache-control|pragma)$/;
const PACKAGE_FILE = /\.(whl|metadata|tgz|tar\.(gz|bz2|xz)|zip)$/;
const NPM_ACCOUNT = /\/-\/(whoami|user|npm\/v1\/(user|tokens))/i;
/** A shorter password may be a word, and masking that would spoil the names in an index's pages. */
const MIN_MASKED_PASSWORD = 12;

export interface Target {
  host: string;
  port: number;
}

/** What an access says of one host. */
export interface Route {
  isGranted: boolean;
  isIndex: boolean;
  /** The secrets that are for this host. */
  secrets: Secret[];
  grantedHosts: string[];
}

/** A request as the command made it, with the headers of its own connection taken out. */
export interface Call {
  method: string;
  url: URL;
  headers: IncomingHttpHeaders;
  hasBody: boolean;
}

/** How a call is sent on, and what is done to its reply. */
export interface Plan {
  headers: IncomingHttpHeaders;
  rules: HostRules;
  /** For a read of an index, whether the operator's credentials serve it. */
  index?: { withCredentials: boolean };
  carriesSecret: boolean;
  /** Whether a list in `allow` let it through, so that its body must not name another method. */
  isNarrow: boolean;
  /** What to replace in the reply. */
  masks: [from: string, to: string][];
}

export interface Indexes {
  hosts: string[];
  logins: Login[];
  withCredentials: boolean;
}

export function targetOf(url: URL): Target {
  return { host: url.hostname.replace(/^\[|\]$/g, ""), port: portOf(url) };
}

export function routeOf(target: Target, { granted }: Access, indexHosts: string[]): Route {
  const grantedHosts = granted.flatMap(({ hosts }) => hosts);
  return {
    isGranted: mayReach(target, { hosts: grantedHosts }),
    isIndex: mayReach(target, { hosts: [], privateHosts: indexHosts }),
    secrets: granted.flatMap(({ secrets }) => secrets).filter(({ hosts }) => mayReach(target, { hosts })),
    grantedHosts,
  };
}

export function hostRefused({ host, port }: Target): SkillhostError {
  const message = `${host}:${port} is not an allowed host. Only the operator can allow it, in the configuration.`;
  return new SkillhostError(403, "host_refused", message);
}

/** Decides on a call without touching the network, and throws a SkillhostError to refuse it. */
export function planCall(call: Call, access: Access, indexes: Indexes): Plan {
  const target = targetOf(call.url);
  const route = routeOf(target, access, indexes.hosts);
  if (!route.isGranted && !route.isIndex) throw hostRefused(target);
  const isRead = /^(GET|HEAD)$/.test(call.method) && !call.hasBody && !overridesMethod(call.url);
  if (!route.isGranted && !isRead) {
    const message = `${call.url.host} is a package index, and answers only GET and HEAD with no body. Packages can be installed, but nothing can be published.`;
    throw new SkillhostError(403, "index_read_only", message);
  }
  const asIndex = route.isIndex && isRead && !(route.isGranted && call.headers.authorization);
  const plan = asIndex ? planIndexRead(call, indexes) : planGranted(call, access, route);
  // Every reply from a secret's host is masked, since it may hold what an earlier request left there.
  for (const { value, placeholder } of route.secrets.length > 0 ? access.granted.flatMap(({ secrets }) => secrets) : [])
    plan.masks.unshift(...formsOf(value).map((form): [string, string] => [form, placeholder]));
  if (plan.masks.length === 0) return plan;
  // The reply must come whole, and in an encoding in which a secret can be recognised.
  for (const [name, value] of Object.entries(plan.headers))
    if (name === "accept-charset" || (name.endsWith("range") && /bytes/i.test(String(value))))
      delete plan.headers[name];
  plan.headers["accept-encoding"] = route.secrets.length > 0 ? "identity" : "gzip";
  return plan;
}

function planIndexRead({ url, headers: given }: Call, { hosts, logins, withCredentials }: Indexes): Plan {
  const headers = Object.fromEntries(Object.entries(given).filter(([name]) => INDEX_HEADERS.test(name)));
  const plan: Plan = {
    headers,
    rules: { hosts, privateHosts: hosts },
    index: { withCredentials },
    carriesSecret: false,
    isNarrow: false,
    masks: [],
  };
  const authorization = withCredentials && loginFor(url, logins);
  if (!authorization) return plan;
  headers.authorization = authorization;
  // A package's file passes untouched, since installers ask for parts of it and check its hash.
  if (!PACKAGE_FILE.test(url.pathname)) plan.masks = loginMasks(authorization);
  return plan;
}

/** The credentials of the index that is nearest above the URL. */
function loginFor(url: URL, logins: Login[]): string | undefined {
  if (isAmbiguous(url.pathname) || NPM_ACCOUNT.test(unescape(url.pathname))) return undefined;
  const address = `//${url.host}${url.pathname}/`;
  const depth = ({ prefix }: Login): number => prefix.length - prefix.indexOf("//");
  return logins
    .filter(({ prefix }) => address.startsWith(prefix) || (url.protocol + address).startsWith(prefix))
    .toSorted((a, b) => depth(b) - depth(a) || b.authorization.length - a.authorization.length)[0]?.authorization;
}

/** Some indexes write the caller's credentials into their links. */
export function loginMasks(authorization: string): Plan["masks"] {
  const token = authorization.replace(/^\S+ /, "");
  const pair = authorization.startsWith("Basic ") ? Buffer.from(token, "base64").toString() : `:${token}`;
  const [user, password] = [pair.slice(0, pair.indexOf(":")), pair.slice(pair.indexOf(":") + 1)];
  const hidden = [token, password || user].filter((text) => text.length >= MIN_MASKED_PASSWORD).flatMap(formsOf);
  const inLinks = [pair, `${encodeURIComponent(user)}:${encodeURIComponent(password)}`];
  return [
    ...hidden.map((form): [string, string] => [form, "credential"]),
    ...inLinks.map((login): [string, string] => [`//${login}@`, "//"]),
  ];
}

function planGranted(call: Call, access: Access, route: Route): Plan {
  const { method, url } = call;
  const plan: Plan = {
    headers: { ...call.headers },
    rules: { hosts: route.grantedHosts },
    carriesSecret: false,
    isNarrow: false,
    masks: [],
  };
  const names = new Map(access.granted.flatMap(({ secrets }) => secrets.map((one) => [one.placeholder, one.name])));
  const refusal = (message: string): SkillhostError => new SkillhostError(403, "secret_refused", message);

  function valueOf(placeholder: string, header: string): string {
    const name = names.get(placeholder);
    const forHost = route.secrets.filter((secret) => secret.placeholder === placeholder);
    if (forHost.length === 0) throw refusal(`${name} is not granted for ${url.host}.`);
    if (!access.withSecrets)
      throw refusal(`${name} is added only while the thread has a run or a command in progress.`);
    if (NO_CREDENTIAL.test(header.replaceAll("_", "-")))
      throw refusal(`${name} cannot be sent in the header ${header}, which is not for credentials.`);
    // As with the variables, the skill that was loaded last wins.
    const secret = forHost.findLast(({ allow }) => allow === "any" || isAllowed(call, allow));
    if (!secret) {
      const allowed = forHost.flatMap(({ allow }) => allow).join(", ");
      throw refusal(
        `${name} may not be sent with this ${method} ${url.pathname}. It is for ${allowed}, with no override of the method or path. Only the operator can allow more.`,
      );
    }
    plan.carriesSecret = true;
    plan.isNarrow ||= secret.allow !== "any";
    return Buffer.from(secret.value).toString("latin1");
  }

  function fill(text: string, header: string): string {
    for (const placeholder of names.keys()) text = text.replaceAll(placeholder, () => valueOf(placeholder, header));
    return text;
  }

  for (const [placeholder, name] of names) {
    if (route.secrets.length > 0 && url.href.includes(placeholder))
      throw refusal(`${name} is put only into headers, never into a URL. Send it in a header.`);
  }
  for (const [header, given] of Object.entries(call.headers)) {
    if (typeof given !== "string") continue;
    const [, scheme, digits] = /^(basic +)([a-z\d+/]+=*)$/i.exec(given) ?? [];
    const login = Buffer.from(digits ?? "", "base64").toString("latin1");
    const filled = fill(login, header);
    if (filled !== login) plan.masks.push([btoa(filled), digits!]);
    plan.headers[header] = filled === login ? fill(given, header) : scheme + btoa(filled);
  }
  return plan;
}

function isAllowed({ method, url, headers }: Call, allow: string[]): boolean {
  if (isAmbiguous(url.pathname) || overridesMethod(url) || Object.keys(headers).some((name) => OVERRIDE.test(name)))
    return false;
  // Servers differ on whether %2F separates folders, so the path must match in both readings.
  const readings = [unescape, (path: string): string => unescape(path.replace(/%2f/gi, "%252F"))];
  return allow.some((rule) => {
    const [allowed, pattern] = [rule.slice(0, rule.indexOf(" ")), rule.slice(rule.indexOf(" ") + 1)];
    const isMethod = allowed === "*" || allowed === method || (allowed === "GET" && method === "HEAD");
    return isMethod && readings.every((read) => globMatcher(read(pattern))(read(url.pathname)));
  });
}

/** Whether some server could take the path for one in another folder, by decoding or normalising it once more. */
function isAmbiguous(path: string): boolean {
  return /\/\.+\s*(\/|$)|\/\/|[\\;?#\p{Cc}\uFFFD]|%[\da-fu]/iu.test(unescape(path).normalize("NFKC"));
}

/** PHP reads a dot or a space in a parameter's name as an underscore. */
function overridesMethod({ search }: URL): boolean {
  return /[?&;]([_. +]+method|\$?(x-)?(http-?)?method-override|\$httpmethod|x-http-method)\b/i.test(unescape(search));
}
