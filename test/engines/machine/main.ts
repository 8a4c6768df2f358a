// Usage: npx tsx test/engines/machine/main.ts [IMAGE.tar ...]
import { startMachine } from "./machine.ts";

try {
  const { dockerHost } = await startMachine({ images: process.argv.slice(2) });
  // The running machine keeps this process alive, and ends with it.
  console.log(`DOCKER_HOST=${dockerHost}`);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
