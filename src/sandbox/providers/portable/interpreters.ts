import { type Command, decodeBytesToUtf8, type IFileSystem } from "just-bash";
import { changed } from "./internals.ts";

type Execute = Command["execute"];

/**
 * just-bash pastes a script, indented, into its own wrapper, which breaks imports, __file__ and multi-line strings,
 * and shows only some of Python's functions the shell's files, at /host. This runs code as python3 itself does.
 */
const PYTHON_LAUNCHER = `
import atexit, os, pathlib, runpy, sys, traceback, types
def launch(mode, target, *args):
    for name in ("/tmp", "/home"): os.rename(name, "/.own" + name[1:])
    for name in os.listdir("/"):
        if not os.path.lexists("/" + name): os.symlink("/host/" + name, "/" + name)
    # The links make its redirection needless, which puts /host into results and drops arguments of glob.
    wrapper._should_redirect = lambda path: False
    pathlib.Path.glob, pathlib.Path.rglob = pathlib.Path._orig_glob, pathlib.Path._orig_rglob
    realpath = os.path.realpath
    os.path.realpath = lambda *args, **options: realpath(*args, **options).removeprefix("/host") or "/"
    own = [os.path.dirname(os.path.abspath(target)) if mode == "file" else os.getcwd()]
    sys.path[:1] = ([] if os.environ.get("PYTHONSAFEPATH") else own) + [*filter(None, os.environ.get("PYTHONPATH", "").split(":"))]
    sys.argv = ["-c" if mode == "-c" else target, *args]
    if mode == "-m": return runpy.run_module(target, run_name="__main__", alter_sys=True)
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    if mode == "file":
        main.__file__ = os.path.abspath(target)
        with open(target, "rb") as file: target = file.read()
    exec(compile(target, getattr(main, "__file__", "<string>"), "exec"), vars(main))
wrapper = sys.modules["__main__"]
try: launch(*sys.argv[1:])
except SystemExit as exit:
    if not isinstance(exit.code, (int, type(None))): print(exit.code, file=sys.stderr)
    raise
except Exception as error:
    traceback.print_exception(type(error), error, error.__traceback__.tb_next.tb_next)
    sys.exit(1)
`;

/** Switches that change nothing here, such as -u for unbuffered output. */
const IDLE_SWITCH = /^-[BbEIOqsSuP]+$/;

export function python(execute: Execute): Execute {
  return (given, context) => {
    const start = given.findIndex((arg) => !IDLE_SWITCH.test(arg));
    const [first = "-", ...rest] = start < 0 ? [] : given.slice(start);
    const launch = (...args: string[]): ReturnType<Execute> => execute(["-c", PYTHON_LAUNCHER, ...args], context);
    if (first === "-") return launch("-c", decodeBytesToUtf8(context.stdin), ...rest);
    if (first === "-c" || first === "-m") return launch(first, ...rest);
    return first.startsWith("-") ? execute([first], context) : launch("file", first, ...rest);
  };
}

/** js-exec has no standard input, and no program's name in argv. */
const bootstrap = (input: string): string => `{
  process.argv.unshift("node");
  const input = ${JSON.stringify(input)}, fs = require("fs"), { readFileSync } = fs;
  fs.readFileSync = (path, encoding) =>
    path === 0 || path === "/dev/stdin" ? (encoding ? input : Buffer.from(input)) : readFileSync(path, encoding);
  process.stdin = {
    fd: 0,
    setEncoding() { return this; },
    on(event, listener) {
      if (event === "data") Promise.resolve(input).then(listener);
      if (event === "end") Promise.resolve().then().then(listener);
      return this;
    },
    async *[Symbol.asyncIterator]() { yield Buffer.from(input); },
  };
}`;

/** js-exec under Node's name and habits: -e, a first line with #!, and modules told by their syntax. */
export function node(execute: Execute): Execute {
  return async ([first = "-", ...rest], context) => {
    const { fs, cwd } = context;
    const isInline = first === "-e" || first === "--eval";
    const script = fs.resolvePath(cwd, first);
    const source = isInline ? (rest[0] ?? "") : await fs.readFile(script).catch(() => "");
    const readFile: IFileSystem["readFile"] = async (path, options) =>
      path === script ? source.replace(/^#!/, "//") : fs.readFile(path, options);
    const args = [...(/^\s*(import[\s{"'*]|export\s)/m.test(source) ? ["-m"] : []), isInline ? "-c" : first, ...rest];
    const jsBootstrapCode = bootstrap(decodeBytesToUtf8(context.stdin));
    return execute(
      args,
      changed(context, { jsBootstrapCode, fs: Object.create(fs, { readFile: { value: readFile } }) }),
    );
  };
}
