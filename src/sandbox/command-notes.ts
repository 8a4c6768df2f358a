import type { Plan } from "./plan-command.ts";
import { type Limit, type Provider, SUPPORT } from "./provider.ts";
import { maxTimeout, type SandboxSettings } from "./settings.ts";
import { folderNotes } from "./sync/own-folder.ts";

const NO_NETWORK =
  /name resolution|Could not resolve host|Name or service not known|EAI_AGAIN|ENOTFOUND|Network is unreachable/;
const NO_INDEX =
  /^npm (error|ERR!) (code (EAI_AGAIN|ENOTFOUND|E403)|403)|^ERROR: .*\(from versions: none\)|Failed to fetch: `http/m;
const NO_PACKAGE = /No module named '([\w-]+)'|Cannot find (?:module|package) '([\w@][^']*)'/;
const NO_FORK = /fork: .*Resource temporarily unavailable|BlockingIOError|can't start new thread|spawn \S* ?EAGAIN/;
/** As timeout(1), an interrupted shell and a killed process exit. */
export const STOP_CODES = {
  time: 124,
  cancel: 130,
  output: 137,
  memory: 137,
  total_memory: 137,
  processes: 137,
  ended: 137,
};
const SIGXFSZ_CODE = 153;

export interface Ending {
  exitCode: number;
  /** "ended" is for a sandbox that was taken away, which its own note explains. */
  stopped: Limit | "time" | "cancel" | "ended" | undefined;
  timeoutSeconds: number;
}

interface Context extends Ending {
  /** The last of the output. */
  end: string;
  plan: Plan;
  config: SandboxSettings;
  provider: Provider;
}

/** Says what a command's output itself does not. */
export function commandNotes(context: Context): string[] {
  const { stopped, exitCode, end, plan, config, provider } = context;
  const notes = [
    stopped && stopNote(stopped, context),
    ...plan.notes,
    !provider.threadInstalls &&
      NO_INDEX.test(end) &&
      "Commands cannot download packages here. Those that a skill declares are already installed, and the operator can add others under sandbox.packages.",
    ...folderNotes(end, exitCode !== 0, plan.chosen),
    ...(exitCode === 0 || stopped ? [] : failureNotes(context)),
    // A limit may fail one step of a command that then goes on.
    !stopped &&
      NO_FORK.test(end) &&
      `A thread may have ${config.max_processes} processes and threads (sandbox.max_processes).`,
    (exitCode === SIGXFSZ_CODE || /File too large|File size limit|EFBIG/.test(end)) &&
      `A command may write files of up to ${config.max_file_mb} MB (sandbox.max_file_mb).`,
  ];
  return notes.filter((note) => typeof note === "string");
}

/** What a limit is, to follow "was ended". */
export function describeLimit(limit: Limit, config: SandboxSettings): string {
  return {
    output: `for printing more than ${config.max_output_mb} MB (sandbox.max_output_mb)`,
    memory: `because the thread's processes used more than ${config.memory_mb} MB of memory (sandbox.memory_mb)`,
    total_memory: "because all of the server's sandboxes together used too much memory (sandbox.total_memory_mb)",
    processes: `because the thread had more than ${config.max_processes} processes (sandbox.max_processes)`,
  }[limit];
}

function stopNote(stopped: NonNullable<Ending["stopped"]>, { config, timeoutSeconds }: Context): string | undefined {
  if (stopped === "ended") return undefined;
  if (stopped === "cancel") return "The command was cancelled.";
  if (stopped !== "time") return `The command was ended ${describeLimit(stopped, config)}.`;
  const setting = timeoutSeconds === config.timeout_seconds ? " (sandbox.timeout_seconds)" : "";
  return `The command timed out after ${timeoutSeconds} s${setting}, and was ended with all that it started. timeout_seconds can be up to ${maxTimeout(config)}.`;
}

function failureNotes({ end, provider }: Context): (string | false | null)[] {
  const missing = NO_PACKAGE.exec(end);
  const remedy = provider.threadInstalls
    ? "Install it with pip or npm."
    : "The operator can add it under sandbox.packages.";
  return [
    missing && `If ${missing[1] ?? missing[2]} is from a package, that package is not installed. ${remedy}`,
    !NO_INDEX.test(end) &&
      NO_NETWORK.test(end) &&
      "Commands reach only the hosts that the operator has granted to a loaded skill under sandbox.grants, and only through the proxy in https_proxy.",
    end.includes(`${SUPPORT}/browsers`) &&
      "Playwright uses the system's Chromium here, with no `playwright install`. It has no other browser.",
  ];
}
