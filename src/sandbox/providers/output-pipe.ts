import { readSync } from "node:fs";
import { Socket } from "node:net";
import { within } from "../../waiting/within.ts";

/** What a finished command left running may go on printing, at this pace. */
const DISCARD_PAUSE_MS = 10;
/** After the shell has exited, a process such as the tee in `exec > >(tee log)` gets this long to pass its output on. */
const LAST_OUTPUT_MS = 300;
/** The most that an unprivileged process can make a pipe hold. */
const PIPE_BYTES = 2 ** 20;

/** The reading end of a command's output. A process that the command leaves running may keep it open for good. */
export interface OutputPipe {
  socket: Socket;
  closed: Promise<unknown>;
  /** For when the shell has exited: hears what is in the pipe, and with `waits` what comes very soon. */
  drain(waits: boolean): Promise<void>;
  /** Drops whatever comes from now on. */
  discard(): void;
}

const ignore = (): void => {};

/** `fd` must not block. If `hear` returns a promise, nothing more is read until that settles. */
export function outputPipe(fd: number, hear: (bytes: Buffer) => void | Promise<void>): OutputPipe {
  const socket = new Socket({ fd, readable: true, writable: false }).on("error", () => {});
  const closed = new Promise((resolve) => socket.once("close", resolve));
  let reading = Promise.resolve();
  const readAll = async (): Promise<void> => {
    for (let chunk: Buffer | null; (chunk = socket.read());) await hear(chunk);
  };
  const onReadable = (): void => void (reading = reading.then(readAll));
  socket.on("readable", onReadable);
  return {
    socket,
    closed,

    async drain(waits) {
      if (waits) await within(LAST_OUTPUT_MS, closed);
      socket.off("readable", onReadable);
      await reading;
      const chunks: Buffer[] = [socket.read() ?? Buffer.alloc(0)];
      try {
        const rest = Buffer.allocUnsafe(socket.destroyed ? 0 : PIPE_BYTES);
        if (rest.length > 0) chunks.push(rest.subarray(0, readSync(fd, rest)));
      } catch {
        // The pipe is empty.
      }
      for (const chunk of chunks) if (chunk.length > 0) await hear(chunk);
    },

    discard() {
      // The listener leads to all of its run, which must not stay in memory for as long as the pipe is open.
      hear = ignore;
      socket.off("readable", onReadable).on("data", () => {
        socket.pause();
        setTimeout(() => socket.resume(), DISCARD_PAUSE_MS).unref();
      });
      socket.resume();
    },
  };
}
