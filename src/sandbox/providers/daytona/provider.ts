import type { Provider, ProviderOptions } from "../../provider.ts";

export async function createDaytona(_options: ProviderOptions): Promise<Provider> {
  throw new Error("Not written yet.");
}
