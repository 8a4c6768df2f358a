import { quote } from "../../shell/quote.ts";
import { VENV } from "../provider.ts";
import type { PackageSet } from "./declared.ts";

const PYTHON = `${VENV}/bin/python`;
const COMPILE = `${PYTHON} -I -S -m compileall -qq -j 0 --invalidation-mode unchecked-hash -x '/tests?/'`;
/** Threads cannot write in a set, so each would otherwise compile its modules, and have matplotlib list the fonts, anew. */
const FINISH = `${COMPILE} "$PWD"; [ -d matplotlib ] && ${PYTHON} -B -S -c 'import matplotlib.font_manager'`;
/** A third of the work, for a program that is waiting: only the modules that a plot imports are compiled. */
const FINISH_FOR_PLOT = `{ ${PYTHON} -S -c 'import pandas'; ${COMPILE} -j 1 "$PWD/pandas/plotting"; } &
  ${PYTHON} -S -c 'import io, matplotlib.pyplot as p; p.savefig(io.BytesIO())'; wait`;

/** The bash that installs a set, whose files are in the folder `input`, into the empty folder `target`. */
export function installCommand(
  { ecosystem, args, isLocked }: PackageSet,
  target: string,
  uv: string,
  input: string,
  isAwaited = false,
): string {
  const words = args.map(quote).join(" ");
  if (ecosystem === "node") {
    // The proxy has the indexes' credentials, and no cache is shared, so a package's scripts can reach nothing else.
    return `cd ${target} && cp ${input}/* . && chmod u+w * && PATH=\${PATH#*:} npm install --loglevel=error -- ${words}`;
  }
  const what = `--quiet --target ${target} ${isLocked ? "--no-deps " : ""}-r ${words}`;
  return `set -e; cd ${input}
    if [ -x ${uv} ]; then ${uv} pip install --no-cache --python ${PYTHON} ${what}
    else ${PYTHON} -m pip install --no-cache-dir --no-input --no-compile ${what}; fi
    set +e; cd ${target}; export MPLCONFIGDIR=${target}/.matplotlib
    ${isAwaited ? `if [ -d matplotlib ]; then ${FINISH_FOR_PLOT}; else ${FINISH}; fi` : FINISH}; true`;
}
