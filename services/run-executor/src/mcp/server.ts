import { isDeepStrictEqual } from 'node:util';
import { type McpServerSettings, messageOf, withoutCredentials } from '@brood/shared';
import type { Tool } from '@modelcontextprotocol/client';
import { Connection, SessionExpired } from './connection.ts';
import { outputOf } from './result.ts';
import { type CallMeta, type McpResult, type McpTool, toolsOf } from './tool.ts';

/** How long turns wait for a server's first list of tools: time for `npx` to start one. */
const FIRST_LIST_WAIT_MS = 10_000;
/** How long they wait for a list that is known to have changed. */
const CHANGED_LIST_WAIT_MS = 2000;
/** A server that is down is tried again this often, while its tools are wanted. Nobody waits for that. */
const RETRY_MS = 10_000;
/** Not every server can announce a change, so its list is read again this often. Nobody waits for that either. */
const REREAD_MS = 300_000;

export interface ServerOptions {
  /** Where a command starts, and what its `cwd` is relative to. */
  baseDir: string;
  /** Told why a server's tools, or one of them, cannot be offered. */
  onProblem(message: string): void;
}

/** One server across its connections: its last known tools, and calls to them. */
export class Server {
  readonly #name: string;
  readonly #settings: McpServerSettings;
  readonly #options: ServerOptions;
  #connection: Connection | undefined;
  #closed = false;

  #listed: unknown[] = [];
  #tools: readonly McpTool[] = [];
  /** When to read the list next, and how long turns should wait for that. */
  #next = { at: 0, waitMs: FIRST_LIST_WAIT_MS };
  /** While the list is being read: resolves when turns should stop waiting. */
  #reading: Promise<void> | undefined;

  constructor(name: string, settings: McpServerSettings, options: ServerOptions) {
    this.#name = name;
    this.#settings = settings;
    this.#options = options;
  }

  async tools(): Promise<readonly McpTool[]> {
    if (!this.#reading && !this.#closed && performance.now() >= this.#next.at) {
      const { waitMs } = this.#next;
      const { promise, resolve } = Promise.withResolvers<void>();
      const patience = setTimeout(resolve, waitMs);
      this.#reading = promise;
      void this.#read().then(() => {
        this.#reading = undefined;
        clearTimeout(patience);
        resolve();
      });
    }
    await this.#reading;
    return this.#tools;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.#connection?.close();
  }

  async #read(): Promise<void> {
    try {
      const connection = this.#connect();
      // Set first, so that a change announced during the reading is not forgotten.
      this.#next = { at: performance.now() + REREAD_MS, waitMs: 0 };
      const listed = await connection.listTools();
      if (isDeepStrictEqual(listed, this.#listed)) return;
      const { tools, problems } = toolsOf(this.#name, listed, (...call) => this.#call(...call));
      for (const problem of problems) this.#options.onProblem(this.#about(problem));
      this.#listed = listed;
      if (JSON.stringify(tools) !== JSON.stringify(this.#tools)) this.#tools = tools;
    } catch (error) {
      this.#next = { at: performance.now() + RETRY_MS, waitMs: 0 };
      if (!this.#closed) this.#options.onProblem(this.#about(messageOf(error)));
    }
  }

  async #call(tool: Tool, args: Record<string, unknown>, signal: AbortSignal, meta?: CallMeta): Promise<McpResult> {
    signal.throwIfAborted();
    const attempt = () => this.#connect().callTool(tool, args, signal, meta);
    try {
      // Only a call that the server turned away is sent again: any other may have had its effect.
      const result = await attempt().catch((error) =>
        error instanceof SessionExpired ? attempt() : Promise.reject(error),
      );
      return {
        ...(await outputOf(result, (text) => withoutCredentials(text, this.#settings))),
        isError: result.isError === true,
      };
    } catch (error) {
      signal.throwIfAborted();
      return { text: this.#about(messageOf(error)), isError: true };
    }
  }

  #connect(): Connection {
    if (this.#closed) throw new Error('is closed.');
    if (this.#connection && !this.#connection.lost) return this.#connection;
    const changed = (waitMs: number) => {
      this.#next = { at: 0, waitMs };
    };
    this.#connection = new Connection(this.#settings, this.#options.baseDir, () => changed(CHANGED_LIST_WAIT_MS));
    // A server that has restarted may have other tools.
    changed(0);
    return this.#connection;
  }

  #about(problem: string): string {
    return `The MCP server "${this.#name}" ${problem}`;
  }
}
