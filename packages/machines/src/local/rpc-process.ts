import { execFile } from 'node:child_process';
import { closeSync, constants, openSync } from 'node:fs';
import { mkdtemp, rm, stat } from 'node:fs/promises';
import { Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { hostLauncher } from './launchers.ts';
import { FIRST_PASSED_FD, LocalProcess } from './process.ts';

/** What the ACP SDK allows a message. It is room for a few screenshots. */
const MAX_MESSAGE_CHARS = 32 * 1024 * 1024;
/** A banner or a misdirected log line does no harm. So many in a row mean that it speaks no protocol. */
const MAX_NON_RPC_LINES = 100;
/** Enough for a stack trace. */
const TAIL_CHARS = 2000;
/** How long it gets to save its state and exit, once its input is closed. */
const EXIT_GRACE_MS = 1000;
/** The shell's exit code for a command that it cannot find. */
const NOT_FOUND = 127;

/** Puts our pipes in place of its input and output, which leaves only its errors to the supervisor. */
const [INPUT, OUTPUT] = [FIRST_PASSED_FD, FIRST_PASSED_FD + 1];
const REDIRECT = `exec "$@" <&${INPUT} >&${OUTPUT} ${INPUT}<&- ${OUTPUT}>&-`;

interface Program {
  command: string;
  args: string[];
  cwd: string;
  /** Added to the scrubbed environment. */
  env?: Record<string, string>;
  /** The command that installs it, for when it is missing. */
  install?: string;
}

/**
 * A program on this host, unconfined, that speaks JSON-RPC a line at a time. All that it starts ends with it, and
 * with us. Errors are worded to follow its name: "exited with code 1".
 */
export class RpcProcess {
  readonly #program: Program;
  readonly #process: LocalProcess;
  readonly #input: Socket;
  readonly #output: Socket;
  #nonRpcLines: string[] = [];
  #stderr = '';
  #stopped: Promise<void> | undefined;

  static async start(program: Program): Promise<RpcProcess> {
    const { command, args, cwd, env } = program;
    const folder = await stat(cwd).catch(() => undefined);
    if (!folder?.isDirectory()) throw new Error(`cannot start in ${cwd}, which is not a folder`);
    const base = (await hostLauncher())(REDIRECT, cwd, []);
    const launch = { cwd, argv: [...base.argv, 'brood', command, ...args], env: { ...base.env, ...env } };
    const { input, output, childFds } = await openPipes();
    try {
      return new RpcProcess(program, new LocalProcess(command, { command }, launch, childFds), input, output);
    } catch (error) {
      input.destroy();
      output.destroy();
      throw error;
    } finally {
      for (const fd of childFds) closeSync(fd);
    }
  }

  private constructor(program: Program, process: LocalProcess, input: Socket, output: Socket) {
    this.#program = program;
    this.#process = process;
    // A broken pipe means that it has gone, which `messages` reports.
    this.#input = input.on('error', () => {});
    this.#output = output.setEncoding('utf8');
  }

  send(message: object): void {
    if (this.#input.writableLength > MAX_MESSAGE_CHARS) throw new Error('has stopped reading its input');
    this.#input.write(`${JSON.stringify(message)}\n`);
  }

  /** Its messages, read no faster than the caller takes them. Ends by throwing why there are no more. */
  async *messages(): AsyncGenerator<object, never> {
    let unfinished = '';
    for await (const chunk of this.#output.iterator({ destroyOnReturn: false }) as AsyncIterable<string>) {
      const lines = chunk.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? '';
      if (unfinished.length > MAX_MESSAGE_CHARS) throw new Error(`sent a line of over ${MAX_MESSAGE_CHARS} characters`);
      for (const line of lines) {
        const message = parse(line);
        if (message) {
          this.#nonRpcLines = [];
          yield message;
        } else if (this.#nonRpcLines.push(line.slice(0, MAX_MESSAGE_CHARS / MAX_NON_RPC_LINES)) > MAX_NON_RPC_LINES) {
          throw new Error('printed text that is not JSON-RPC');
        }
      }
    }
    this.#nonRpcLines.push(unfinished);
    const outcome = await this.#process.ended;
    if (outcome.status !== 'exited') throw new Error('was stopped');
    if (outcome.exitCode !== NOT_FOUND) throw new Error(`exited with code ${outcome.exitCode}`);
    const { command, install } = this.#program;
    throw new Error(`could not start: "${command}" was not found${install ? ` (install it: ${install})` : ''}`);
  }

  /** The tail of its non-protocol output, for an error message. Truncated after `redact`, so no secret is split. */
  outputTail(redact: (text: string) => string): string {
    this.#stderr += this.#process.collect().output;
    const quote = (heading: string, text: string) =>
      text.trim() && `\n${heading}:\n${redact(text).trim().slice(-TAIL_CHARS).toWellFormed()}`;
    return quote('Its output, which is not JSON-RPC', this.#nonRpcLines.join('\n')) + quote('Its stderr', this.#stderr);
  }

  /** Closes its input, which asks it to exit, and kills what is left after a grace period. Never rejects. */
  stop(): Promise<void> {
    this.#stopped ??= (async () => {
      this.#input.end();
      const timer = setTimeout(() => this.#process.kill(), EXIT_GRACE_MS);
      await this.#process.ended;
      clearTimeout(timer);
      this.#input.destroy();
      this.#output.destroy();
    })();
    return this.#stopped;
  }
}

function parse(line: string): object | undefined {
  try {
    const message = JSON.parse(line);
    return message?.jsonrpc === '2.0' ? message : undefined;
  } catch {
    return undefined;
  }
}

/** Node has no pipe(2). Each end of a named pipe is opened separately, so only the child's ends block. */
async function openPipes(): Promise<{ input: Socket; output: Socket; childFds: number[] }> {
  const { O_RDONLY, O_WRONLY, O_RDWR, O_NONBLOCK } = constants;
  const folder = await mkdtemp(join(tmpdir(), 'brood-pipes-'));
  const [input, output] = [join(folder, 'input'), join(folder, 'output')];
  const holders: number[] = [];
  try {
    await promisify(execFile)('mkfifo', [input, output]);
    // Opening one end waits for the other, unless something holds both.
    for (const path of [input, output]) holders.push(openSync(path, O_RDWR));
    return {
      input: new Socket({ fd: openSync(input, O_WRONLY | O_NONBLOCK), readable: false }),
      output: new Socket({ fd: openSync(output, O_RDONLY | O_NONBLOCK), writable: false }),
      childFds: [openSync(input, O_RDONLY), openSync(output, O_WRONLY)],
    };
  } finally {
    for (const fd of holders) closeSync(fd);
    await rm(folder, { recursive: true });
  }
}
