import { execFile } from "node:child_process";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { unescape } from "node:querystring";
import ini from "ini";
import type { Logger } from "pino";
import { codeOf, messageOf } from "../../errors/skillhost-error.ts";
import { hostEntry } from "../../network/settings.ts";

const NPM_OPTIONS = /^(@.+:registry|ignore-scripts|before|min-release-age)$/;

/** Any pip knows its default index and the host of that index's files. A Python without pip has ensurepip's wheel. */
const ASK_PIP = `
import glob, os, sys, sysconfig
for folder in (os.path.join(sysconfig.get_path("stdlib"), "ensurepip", "_bundled"), sysconfig.get_config_var("WHEEL_PKG_DIR")):
    sys.path += glob.glob(os.path.join(folder, "pip-*.whl")) if folder else []
from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)`;

/** What the proxy adds to a request whose URL starts with `prefix`, which has no scheme when npm's settings gave it. */
export interface Login {
  prefix: string;
  /** Empty for an index that has no credentials, so that it does not get those of an index above it. */
  authorization: string;
}

/** How installers find packages, as the operator has set it up on the server. */
export interface IndexSettings {
  /** These and `npmrc` are for the sandbox, and hold no credentials. */
  variables: Record<string, string>;
  npmrc: string;
  uvToml: string;
  /** The server's paths that the variables name. */
  paths: string[];
  /** The indexes that the settings spell out. */
  urls: URL[];
  logins: Login[];
  /** Files of certificate authorities that pip or npm trust. */
  trustFiles: string[];
  /** Hosts whose certificates pip or npm are told not to check. */
  unverifiedHosts: string[];
  clientCertificate?: { file: string; hosts: string[] };
  /** Adds the default indexes, which only pip and npm themselves know. */
  withDefaults(): Promise<{ pythonUrls: string[]; hosts: string[] }>;
}

export function readIndexSettings(env: NodeJS.ProcessEnv, log: Logger): IndexSettings {
  function read(path: string | undefined): string {
    try {
      return path ? readFileSync(path, "utf8").replace(/^\uFEFF/, "") : "";
    } catch (error) {
      if (!/^(ENOENT|ENOTDIR)$/.test(codeOf(error))) log.warn(`Cannot read ${path}: ${messageOf(error)}`);
      return "";
    }
  }

  function ask(program: string, args: string[]): Promise<string[]> {
    return new Promise((done) => {
      execFile(program, args, { env, timeout: 60_000 }, (error, stdout) => {
        if (error) log.warn({ program, code: error.code }, "cannot learn the default package index, so name one");
        done(error ? [] : stdout.trim().split(/\s+/));
      });
    });
  }

  const [pip, npm] = [pipOptions(env, read), npmOptions(env, read)];
  const words = (option: string): string[] => pip[option]?.split(/\s+/).filter(Boolean) ?? [];
  const shown = (option: string, separator = " "): string => words(option).map(withoutLogin).join(separator);
  const noIndex = /^(1|y|yes|t|true|on)$/i.test(pip["no-index"] ?? "");
  const pythonUrls = noIndex ? [] : webUrls([...words("index-url"), ...words("extra-index-url")]);
  const pipUrls = [...pythonUrls, ...webUrls([...words("find-links"), ...words("constraint")])];
  const npmUrls = webUrls(Object.keys(npm).flatMap((key) => (/^(@.+:)?registry$/.test(key) ? npm[key]! : [])));
  const urls = [...pipUrls, ...npmUrls];
  const variables = {
    PIP_INDEX_URL: shown("index-url"),
    PIP_EXTRA_INDEX_URL: shown("extra-index-url"),
    PIP_NO_INDEX: noIndex ? "1" : "",
    PIP_FIND_LINKS: shown("find-links"),
    PIP_TRUSTED_HOST: shown("trusted-host"),
    PIP_ONLY_BINARY: shown("only-binary"),
    PIP_CONSTRAINT: shown("constraint"),
    UV_DEFAULT_INDEX: shown("index-url"),
    UV_INDEX: shown("extra-index-url"),
    // As pip does, uv then goes on to the next index when one has a package but not the version that is needed.
    UV_INDEX_STRATEGY: shown("extra-index-url") && "unsafe-first-match",
    UV_FIND_LINKS: shown("find-links", ","),
    UV_CONSTRAINT: shown("constraint"),
    npm_config_registry: withoutLogin(npm.registry ?? ""),
  };
  const trustedHosts = words("trusted-host").filter((host) => hostEntry.safeParse(host).success);
  const onlyBinary = words("only-binary").flatMap((names) => names.split(","));

  return {
    variables: Object.fromEntries(Object.entries(variables).filter(([, value]) => value)),
    npmrc: ini.stringify(
      Object.fromEntries(
        Object.entries(npm).flatMap(([key, value]) => (NPM_OPTIONS.test(key) ? [[key, withoutLogin(value)]] : [])),
      ),
    ),
    // uv has no variables for these two.
    uvToml: `${noIndex ? "no-index = true\n" : ""}[pip]\nonly-binary = ${JSON.stringify(onlyBinary)}\n`,
    paths: [...new Set(["index-url", "extra-index-url", "find-links", "constraint"].flatMap(words).flatMap(localPath))],
    urls,
    logins: [...npmLogins(npm), ...urls.map(loginOf)],
    trustFiles: [pip.cert, npm.cafile].flatMap((file) => file || []),
    unverifiedHosts: [...trustedHosts, ...(npm["strict-ssl"] === "false" ? npmUrls.map(hostOf) : [])],
    ...(pip["client-cert"] && { clientCertificate: { file: pip["client-cert"], hosts: pipUrls.map(hostOf) } }),

    async withDefaults() {
      const [pipDefaults, npmDefault] = await Promise.all([
        noIndex ? [] : ask("python3", ["-I", "-c", ASK_PIP]).then(webUrls),
        npm.registry ? [] : ask("npm", ["config", "get", "registry", "--no-update-notifier"]).then(webUrls),
      ]);
      const python = [...(pip["index-url"] ? [] : pipDefaults.slice(0, 1)), ...pythonUrls];
      const usesDefault = python.some((url) => url.origin === pipDefaults[0]?.origin);
      return {
        pythonUrls: python.map((url) => withoutLogin(url.href)),
        hosts: [...new Set([...urls, ...(usesDefault ? pipDefaults : []), ...npmDefault].map(hostOf))],
      };
    },
  };
}

type Read = (path: string | undefined) => string;

/** As pip's manual orders them: variables, then `[install]`, then `[global]`, and within a section the last file. */
function pipOptions(env: NodeJS.ProcessEnv, read: Read): Record<string, string> {
  const home = env.HOME ?? homedir();
  const python = findProgram("python3", env);
  const userFolders = [
    join(home, ".pip"),
    join(env.XDG_CONFIG_HOME || join(home, ".config"), "pip"),
    join(home, "Library/Application Support/pip"),
  ];
  const folders = [
    ...(env.XDG_CONFIG_DIRS || "/etc/xdg").split(":").map((folder) => join(folder, "pip")),
    "/etc",
    ...(env.PIP_CONFIG_FILE && existsSync(env.PIP_CONFIG_FILE) ? [] : userFolders),
    ...(python ? [dirname(dirname(python))] : []),
  ];
  const files = [...folders.map((folder) => join(folder, "pip.conf")), env.PIP_CONFIG_FILE];
  const sections: Record<string, Record<string, string>> = { global: {}, install: {} };
  const optionOf = (key: string): string => key.toLowerCase().replaceAll("_", "-").replace(/^--/, "");
  for (const file of env.PIP_CONFIG_FILE === "/dev/null" ? [] : files) {
    let [section, option, indent] = [{} as Record<string, string>, "", Infinity];
    for (const line of read(file).split("\n")) {
      const [text, depth] = [line.trim(), line.search(/\S/)];
      if (/^([#;]|$)/.test(text)) continue;
      const [, heading, key = "", value = ""] = /^(?:\[(.+)\]|(.*?)\s*[=:]\s*(.*))/.exec(text) ?? [];
      // A line that is indented further than its option continues the value.
      if (depth > indent) section[option] += ` ${text}`;
      else if (heading) [section, indent] = [sections[heading] ?? {}, Infinity];
      else [option, indent, section[optionOf(key)]] = [optionOf(key), depth, value];
    }
  }
  const variables = Object.entries(env).flatMap(([name, value]) =>
    name.startsWith("PIP_") && value ? [[optionOf(name.slice(4)), value]] : [],
  );
  return { ...sections.global, ...sections.install, ...Object.fromEntries(variables) };
}

/** As npm's manual orders them: variables, then the project's file, the user's, the global one and npm's own. */
function npmOptions(env: NodeJS.ProcessEnv, read: Read): Record<string, string> {
  const home = env.HOME ?? homedir();
  const expand = (text: string): string =>
    text.replace(/\$\{([^${}?]+)(\?)?\}/g, (all, name: string, optional) => env[name] ?? (optional ? "" : all));
  const parse = (path: string | undefined): Record<string, string> => {
    const entries = Object.entries(ini.parse(read(path?.replace(/^~(?=\/)/, home))));
    return Object.fromEntries(entries.map(([key, value]) => [expand(key), expand(String(value))]));
  };
  const variables: Record<string, string> = {};
  for (const [name, value] of Object.entries(env)) {
    const key = /^npm_config_(.+)/i.exec(name)?.[1];
    if (key && value) variables[key.startsWith("//") ? key : key.replace(/(?!^)_/g, "-").toLowerCase()] = value;
  }
  const program = findProgram("npm", env);
  const builtIn = parse(program && resolve(realpathSync(program), "../../npmrc"));
  const first = { ...parse(resolve(".npmrc")), ...variables };
  const user = { ...parse(first.userconfig ?? "~/.npmrc"), ...first };
  const { prefix = env.PREFIX ?? dirname(dirname(process.execPath)), globalconfig } = { ...builtIn, ...user };
  return { ...builtIn, ...parse(globalconfig ?? join(prefix, "etc/npmrc")), ...user };
}

function npmLogins(npm: Record<string, string>): Login[] {
  const scopes = new Set(
    Object.keys(npm).flatMap((key) => /^(\/\/.+):(_authToken|_auth|_password)$/.exec(key)?.[1] ?? []),
  );
  return [...scopes].map((scope) => {
    const [token, auth, user, password] = ["_authToken", "_auth", "username", "_password"].map(
      (key) => npm[`${scope}:${key}`],
    );
    const pair = Buffer.concat([Buffer.from(`${user}:`), Buffer.from(password ?? "", "base64")]).toString("base64");
    const authorization = token ? `Bearer ${token}` : auth || (user && password) ? `Basic ${auth || pair}` : "";
    // npm leaves a variable that is not set as it was written, and an index would refuse that even for public packages.
    return { prefix: scope.replace(/\/?$/, "/"), authorization: authorization.includes("${") ? "" : authorization };
  });
}

/** A Python index keeps its files beside its `simple` folder, so its credentials serve the folder above. */
function loginOf({ origin, pathname, username, password }: URL): Login {
  // The URL parser leaves only ASCII, so each escape stands for one byte.
  const pair = `${username}:${password}`.replace(/%([\da-f]{2})/gi, (_, hex: string) =>
    String.fromCharCode(parseInt(hex, 16)),
  );
  const prefix = origin + pathname.replace(/\/?$/, "/").replace(/\/\+?simple\/$/, "/");
  return { prefix, authorization: username || password ? `Basic ${btoa(pair)}` : "" };
}

function findProgram(name: string, env: NodeJS.ProcessEnv): string | undefined {
  return env.PATH?.split(delimiter)
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

function webUrls(words: string[]): URL[] {
  return words.flatMap((word) => URL.parse(word) ?? []).filter((url) => /^https?:$/.test(url.protocol));
}

function localPath(word: string): string[] {
  if (word.startsWith("file:")) return [unescape(new URL(word).pathname)];
  return word.startsWith("/") ? [word] : [];
}

function withoutLogin(url: string): string {
  // A password with a slash that was not escaped spoils the URL, and must still not be shown.
  return url.replace(URL.canParse(url) ? /(?<=:\/\/)[^/]*@/ : /(?<=:\/\/).*@/, "");
}

export function portOf(url: URL): number {
  return Number(url.port || (url.protocol === "https:" ? 443 : 80));
}

export function hostOf(url: URL): string {
  return `${url.hostname}:${portOf(url)}`;
}
