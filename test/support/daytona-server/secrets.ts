import { randomUUID } from "node:crypto";
import { type Answer, ok, refusal } from "./toolbox.ts";

export interface PlayedSecret {
  id: string;
  name: string;
  value: string;
  placeholder: string;
  hosts: string[];
}

export const DOMAIN = /^(\*\.)?([a-z\d-]+\.)+[a-z]{2,}$/i;

/** The Secrets of one organization, and their routes. A value is never sent back. */
export function createSecrets() {
  const secrets: PlayedSecret[] = [];
  const describe = ({ value: _value, ...secret }: PlayedSecret) => secret;

  function answer(method: string, url: URL, { name, value, hosts = [] }: any): Answer {
    const id = url.pathname.split("/")[3];
    if (method === "POST") {
      if (!/^[a-z_][\w-]*$/i.test(name) || !value) return refusal(400, "Invalid name or value");
      if (!hosts.every((host: string) => DOMAIN.test(host))) return refusal(400, "Invalid host");
      if (secrets.some((secret) => secret.name === name)) return refusal(409, "Secret already exists");
      const placeholder = `dtn_secret_${randomUUID().slice(0, 8)}`;
      secrets.push({ id: randomUUID(), name, value, hosts, placeholder });
      return ok(describe(secrets.at(-1)!));
    }
    if (id === "paginated") {
      const items = secrets.filter((secret) => secret.name.includes(url.searchParams.get("name") ?? "")).map(describe);
      return ok({ items, total: items.length, nextCursor: null });
    }
    const index = secrets.findIndex((secret) => secret.id === id);
    return method === "DELETE" && index >= 0
      ? ok(describe(secrets.splice(index, 1)[0]!))
      : refusal(404, "Secret not found");
  }

  return { secrets, answer };
}
