import { randomUUID } from 'node:crypto';
import type { Readable, Writable } from 'node:stream';
import { ShellDisconnected } from '../errors.ts';
import { type Script, sh } from './script.ts';

/** Starts each marker. Text seldom holds it, so output is seldom held back as the possible start of one. */
const MARKER_START = 0x01;
/** A failing program prints the cause last, so the tail is kept. */
const MAX_STDERR_BYTES = 2000;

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
export interface InteractiveInput {
  /** The script is running. Whatever is sent before this would be read as shell text. */
  onStart(send: (text: string) => void, errors: Readable): void;
  /** Ends the shell with the script. Needed if anything but empty lines is sent, as the script may leave it unread. */
  endsShell: boolean;
}

export interface Call {
  input?: Input;
  interactive?: InteractiveInput;
  output?(chunk: Buffer): unknown;
}

export interface Reply {
  exitCode: number;
  /** The end of what the script wrote to its error stream. */
  stderr: string;
}

/**
 * A shell that runs one script after another, so that a call costs a round trip rather than a login. Each reply is
 * framed by a random marker: marker, output, marker, exit code and error text, marker.
 */
export class Shell {
  closed = false;

  readonly #channel: Channel;
  readonly #chunks: AsyncIterator<Buffer>;
  readonly #onData: () => void;
  #next: Promise<Buffer | undefined>;
  #wake: (() => void) | undefined;
  #buffered: Buffer = Buffer.alloc(0);

  constructor(channel: Channel, onData: () => void) {
    this.#channel = channel;
    this.#onData = onData;
    for (const stream of [channel.input, channel.errors]) stream.on('error', () => this.close());
    channel.errors.resume();
    this.#chunks = channel.output[Symbol.asyncIterator]();
    this.#next = this.#read();
  }

  /** A shell whose call has thrown must be closed. */
  async call(script: Script, { input, interactive, output }: Call): Promise<Reply> {
    const id = randomUUID();
    const marker = Buffer.from([MARKER_START, ...Buffer.from(id)]);
    const body = sh`(eval ${script.text}) 4>&2 2>&1 >&3 3>&-`;
    let withInput = interactive ? body : sh`${body} </dev/null`;
    // Input that the script leaves must be drained, or the shell would run it.
    if (input?.bytes) {
      withInput = sh`{ head -c ${input.bytes} || kill -s KILL $$; } | { ${body}; code=$?; cat >/dev/null; exit $code; }`;
    }
    // A shell runs nothing of a group until it has read the whole, so a request that is cut short does nothing.
    this.#channel.input.write(
      sh`{ printf '\001%s' ${id}; problem=$( ${withInput} ); printf '\001%s%s %s\001%s' ${id} $? "$problem" ${id}
      ${interactive?.endsShell ? sh`exit` : []}
      } 3>&1
`.text,
    );

    // What comes first is not ours: a login script may print anything.
    await this.#untilMarker(marker);
    interactive?.onStart((text) => this.closed || this.#channel.input.write(text), this.#channel.errors);
    await Promise.all([input && this.#feed(input), this.#untilMarker(marker, output)]);
    let start = '';
    let end: Buffer = Buffer.alloc(0);
    await this.#untilMarker(marker, (chunk) => {
      start = (start + chunk.toString('latin1', 0, 4)).slice(0, 4);
      end = Buffer.concat([end, chunk]).subarray(-MAX_STDERR_BYTES);
    });
    if (interactive?.endsShell) this.close();
    return { exitCode: Number.parseInt(start, 10), stderr: end.toString().replace(/^\d+ /, '').trim() };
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
      if (this.closed) throw new ShellDisconnected();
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
    if (value) this.#onData();
    else this.close();
    return value;
  }

  async #untilMarker(marker: Buffer, take?: (chunk: Buffer) => unknown): Promise<void> {
    for (;;) {
      const buffered = this.#buffered;
      const found = buffered.indexOf(marker);
      const end = found === -1 ? startOfPartial(buffered, marker) : found;
      this.#buffered = buffered.subarray(found === -1 ? end : end + marker.length);
      if (end > 0) await take?.(buffered.subarray(0, end));
      if (found !== -1) return;
      const chunk = await this.#next;
      if (!chunk) throw new ShellDisconnected();
      this.#next = this.#read();
      this.#buffered = this.#buffered.length > 0 ? Buffer.concat([this.#buffered, chunk]) : chunk;
    }
  }
}

/** Where `bytes` ends in the first part of a marker, or its length if it does not. */
function startOfPartial(bytes: Buffer, marker: Buffer): number {
  const at = bytes.lastIndexOf(MARKER_START);
  return at !== -1 && bytes.subarray(at).equals(marker.subarray(0, bytes.length - at)) ? at : bytes.length;
}
