// Preloaded until the standard set's npm packages are installed. It waits for them at the first import of one.
const { spawnSync } = require("node:child_process");
const { readFileSync } = require("node:fs");
const Module = require("node:module");
const { isMainThread } = require("node:worker_threads");

const table = readFileSync("/opt/skillhost/standard.txt", "utf8");
const [folder, ...names] = /^node (.*)/m.exec(table)[1].split(" ");

function wait(specifier) {
  if (names.includes(String(specifier).split("/")[0])) spawnSync("/opt/skillhost/await", [folder], { stdio: "ignore" });
}

exports.resolve = (specifier, context, next) => {
  wait(specifier);
  return next(specifier, context);
};

if (Module.registerHooks) Module.registerHooks({ resolve: exports.resolve });
else {
  // Before Node 22.15, hooks run on a thread of their own and see no `require`.
  if (isMainThread) Module.register(`file://${__filename}`);
  // oxlint-disable-next-line typescript/unbound-method -- the proxy passes `this` on
  Module.prototype.require = new Proxy(Module.prototype.require, {
    apply(original, module, args) {
      wait(args[0]);
      return Reflect.apply(original, module, args);
    },
  });
}
