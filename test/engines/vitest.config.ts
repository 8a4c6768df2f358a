import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/engines/*.engine.ts", "test/sandbox/{contract,network}.test.ts"],
    globalSetup: ["test/support/global-setup.ts", "test/engines/global-setup.ts"],
    // An emulated machine is some twenty times slower than a real one.
    testTimeout: 300_000,
    hookTimeout: 120_000,
    maxWorkers: 1,
    isolate: false,
  },
});
