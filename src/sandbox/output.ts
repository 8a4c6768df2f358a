import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const PIECE_BYTES = 64 * 1024;

/** The two ends of a text that may be long. */
export class Ends {
  private readonly half: number;
  private length = 0;
  private head = "";
  private tail = "";

  /** Text of up to `room` characters is never cut. */
  constructor(room: number) {
    this.half = Math.ceil(room / 2);
  }

  get isCut(): boolean {
    return this.length > 2 * this.half;
  }

  write(text: string): void {
    this.length += text.length;
    const room = Math.min(this.half - this.head.length, text.length);
    this.head += text.slice(0, room);
    this.tail += text.slice(room);
    if (this.tail.length > 2 * this.half) this.tail = this.tail.slice(this.tail.length - this.half);
  }

  /** The whole of a short text, or the two ends of a long one around a remark. */
  text(remark = ""): string {
    if (!this.isCut) return this.head + this.tail;
    const head = this.head.replace(/[\uD800-\uDBFF]$/, "");
    const tail = this.tail.slice(this.tail.length - this.half).replace(/^[\uDC00-\uDFFF]/, "");
    return `${head}\n[… ${this.length - head.length - tail.length} characters cut${remark} …]\n${tail}`;
  }
}

/** The whole of a text, which can be read while it is still being written. A long one is in a file with no name. */
export class Spool {
  private unwritten: Buffer[] = [];
  private writtenBytes = 0;
  private fd: number | undefined;
  private failure: unknown;
  private isEnded = false;
  private wake = (): void => {};
  bytes = 0;

  write(text: string): void {
    const bytes = Buffer.from(text);
    this.unwritten.push(bytes);
    this.bytes += bytes.length;
    if (this.bytes - this.writtenBytes > PIECE_BYTES) this.spill();
    this.wake();
  }

  end(): void {
    this.isEnded = true;
    this.wake();
  }

  /** There may be one reader, which stops once it has all that was written before `end`. */
  async *read(): AsyncGenerator<Buffer> {
    for (let position = 0; position < this.bytes || !this.isEnded;) {
      if (this.failure) throw this.failure;
      if (position === this.bytes) await new Promise<void>((resolve) => (this.wake = resolve));
      const piece = this.pieceAt(position);
      position += piece.length;
      if (piece.length > 0) yield piece;
    }
  }

  close(): void {
    if (this.fd !== undefined) closeSync(this.fd);
    this.fd = undefined;
    this.failure ??= new Error("The output is no longer kept.");
    this.end();
  }

  private pieceAt(position: number): Buffer {
    if (position >= this.writtenBytes) return Buffer.concat(this.unwritten).subarray(position - this.writtenBytes);
    const piece = Buffer.allocUnsafe(PIECE_BYTES);
    return piece.subarray(0, this.fd === undefined ? 0 : readSync(this.fd, piece, { position }));
  }

  private spill(): void {
    try {
      if (this.fd === undefined && !this.failure) {
        const path = join(tmpdir(), `skillhost-${randomUUID()}`);
        this.fd = openSync(path, "wx+", 0o600);
        unlinkSync(path);
      }
      if (this.fd !== undefined) writeFileSync(this.fd, Buffer.concat(this.unwritten));
    } catch (error) {
      this.failure = error;
    }
    [this.unwritten, this.writtenBytes] = [[], this.bytes];
  }
}
