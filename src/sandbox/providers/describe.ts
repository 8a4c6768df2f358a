/** What the model is told of a real sandbox. `installed` names its packages and programs. */
export function describeSandbox(installed: string, threadInstalls: boolean): string {
  return [
    "Files and background processes last between commands, so start a server with `cmd > /tmp/log 2>&1 &` and use it in the next; the working directory and variables do not.",
    "The user cannot reach the sandbox's ports, but gets the files in /workspace that your answer names.",
    installed,
    threadInstalls
      ? "`pip install` and `npm install` work. There is no sudo or apt, and no other network unless a skill was granted it."
      : "No more can be installed, and there is no network unless a skill was granted it.",
  ].join(" ");
}
