import { randomUUID } from 'node:crypto';
import type { Readable, Writable } from 'node:stream';
import { ShellBroke } from '../errors.ts';
import { type Script, sh } from './script.ts';

/** Starts each marker. Text seldom holds it, so output is seldom held back as the possible start of one. */
const MARKER_START = 0x01;
/** A failing program ends with the cause, so the end is what is kept. */
const MAX_PROBLEM_BYTES = 2000;

/** The streams of an `sh` on the machine. */
export interface Channel {
  input: Writable;
  output: Readable;
  errors: Readable;
  close(): void;
}

export interface Input {
  bytes: number;
  chunks: Iterable<Buffer> | AsyncIterable<Buffer>;
}

/** Gives a script the shell's own input, and its error stream as descriptor 4. */
export interface Conversation {
  /** The script is running. Whatever is sent before this would be read as shell text. */
  begun(send: (text: string) => void, errors: Readable): void;
  /** Ends the shell with the script. Needed if anything but empty lines is sent, as the script may leave it unread. */
  endsShell: boolean;
}

export interface Call {
  input?: Input;
  conversation?: Conversation;
  output?(chunk: Buffer): unknown;
}

export interface Reply {
  exitCode: number;
  /** The end of what the script wrote to its error stream. */
  problem: string;
}

/**
 * A shell that runs one script after another, so that a call costs a round trip rather than a login. Each reply is
 * framed by a random marker: marker, output, marker, exit code and error text, marker.
 */
export class Shell {
  closed = false;

  readonly #channel: Channel;
  readonly #chunks: AsyncIterator<Buffer>;
  readonly #heard: () => void;
  #next: Promise<Buffer | undefined>;
  #wake: (() => void) | undefined;
  #held: Buffer = Buffer.alloc(0);

  constructor(channel: Channel, heard: () => void) {
    this.#channel = channel;
    this.#heard = heard;
    for (const stream of [channel.input, channel.errors]) stream.on('error', () => this.close());
    channel.errors.resume();
    this.#chunks = channel.output[Symbol.asyncIterator]();
    this.#next = this.#read();
  }

  /** A shell whose call has thrown must be closed. */
  async call(script: Script, { input, conversation, output }: Call): Promise<Reply> {
    const id = randomUUID();
    const marker = Buffer.from([MARKER_START, ...Buffer.from(id)]);
    const body = sh`(eval ${script.text}) 4>&2 2>&1 >&3 3>&-`;
    let fed = conversation ? body : sh`${body} </dev/null`;
    // Input that the script leaves must be drained, or the shell would run it.
    if (input?.bytes) {
      fed = sh`{ head -c ${input.bytes} || kill -s KILL $$; } | { ${body}; code=$?; cat >/dev/null; exit $code; }`;
    }
    // A shell runs nothing of a group until it has read the whole, so a request that is cut short does nothing.
    this.#channel.input.write(
      sh`{ printf '\001%s' ${id}; problem=$( ${fed} ); printf '\001%s%s %s\001%s' ${id} $? "$problem" ${id}
      ${conversation?.endsShell ? sh`exit` : []}
      } 3>&1
`.text,
    );

    // What comes first is not ours: a login script may print anything.
    await this.#untilMarker(marker);
    conversation?.begun((text) => this.closed || this.#channel.input.write(text), this.#channel.errors);
    await Promise.all([input && this.#feed(input), this.#untilMarker(marker, output)]);
    let start = '';
    let end: Buffer = Buffer.alloc(0);
    await this.#untilMarker(marker, (chunk) => {
      start = (start + chunk.toString('latin1', 0, 4)).slice(0, 4);
      end = Buffer.concat([end, chunk]).subarray(-MAX_PROBLEM_BYTES);
    });
    if (conversation?.endsShell) this.close();
    return { exitCode: Number.parseInt(start, 10), problem: end.toString().replace(/^\d+ /, '').trim() };
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.#wake?.();
    this.#channel.output.destroy();
    this.#channel.close();
  }

  async #feed({ chunks, bytes }: Input): Promise<void> {
    let left = bytes;
    for await (const chunk of chunks) {
      left -= chunk.length;
      if (this.closed) throw new ShellBroke();
      if (left < 0) break;
      await new Promise<void>((written) => {
        this.#wake = written;
        this.#channel.input.write(chunk, () => written());
      });
    }
    if (left !== 0) throw new Error('What was being sent changed its size.');
  }

  /** A read is always under way, so that a shell which ends while idle is noticed. */
  async #read(): Promise<Buffer | undefined> {
    const { value } = await this.#chunks.next().catch(() => ({ value: undefined }));
    if (value) this.#heard();
    else this.close();
    return value;
  }

  async #untilMarker(marker: Buffer, take?: (chunk: Buffer) => unknown): Promise<void> {
    for (;;) {
      const held = this.#held;
      const found = held.indexOf(marker);
      const end = found === -1 ? startOfPartial(held, marker) : found;
      this.#held = held.subarray(found === -1 ? end : end + marker.length);
      if (end > 0) await take?.(held.subarray(0, end));
      if (found !== -1) return;
      const chunk = await this.#next;
      if (!chunk) throw new ShellBroke();
      this.#next = this.#read();
      this.#held = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    }
  }
}

/** Where `bytes` ends in the first part of a marker, or its length if it does not. */
function startOfPartial(bytes: Buffer, marker: Buffer): number {
  const at = bytes.lastIndexOf(MARKER_START);
  return at !== -1 && bytes.subarray(at).equals(marker.subarray(0, bytes.length - at)) ? at : bytes.length;
}
