import { startEngine } from "./start-engine.ts";

export default async function setup() {
  const { dockerHost, config, stop } = await startEngine();
  Object.assign(process.env, { TEST_DOCKER_HOST: dockerHost, TEST_DOCKER_CONFIG: JSON.stringify(config) });
  return stop;
}
