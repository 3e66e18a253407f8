import { abridge, type McpServerSettings, messageOf, withoutSettings } from '@brood/shared';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPError } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import {
  type CallToolResult,
  CallToolResultSchema,
  ErrorCode,
  McpError,
  ToolListChangedNotificationSchema,
} from '@modelcontextprotocol/sdk/types.js';
import { z } from 'zod';
import manifest from '../../package.json' with { type: 'json' };
import { type Link, linkTo } from './links.ts';

/** Time for `npx` or `uvx` to fetch a server. */
const START_TIMEOUT_MS = 60_000;
/** A live server answers a ping at once, even while one of its tools is slow. */
const PING_TIMEOUT_MS = 3000;
/** Far more than a model can choose among. It also ends a list whose pages never do. */
const MAX_TOOLS = 1000;
const MAX_REASON_CHARS = 2000;

/** Tools are checked one by one later, so that a bad one does not hide the rest. */
const pageSchema = z.object({ tools: z.array(z.unknown()), nextCursor: z.string().nullish() });

/** The server has forgotten our session, as after a restart, and did not act on the request. */
export class SessionExpired extends Error {}

const hasCode = (error: unknown, code: ErrorCode) => error instanceof McpError && error.code === code;

/** One session with a server, from its greeting until it is lost. Errors are worded to follow the server's name. */
export class Connection {
  readonly #settings: McpServerSettings;
  readonly #client = new Client({ name: 'brood', version: manifest.version });
  readonly #link: Link;
  readonly #ready: Promise<void>;
  #greeted = false;
  #loss: { reason: string; ended: Promise<void> } | undefined;
  #checking: Promise<void> | undefined;

  constructor(settings: McpServerSettings, baseDir: string, onToolsChanged: () => void) {
    this.#settings = settings;
    this.#link = linkTo(settings, baseDir, (reason) => this.#lose(reason));
    this.#client.setNotificationHandler(ToolListChangedNotificationSchema, onToolsChanged);
    // A broken HTTP stream fails no request by itself: the call would wait out its time.
    this.#client.onerror = () => void this.#check();
    this.#ready = this.#client.connect(this.#link.transport, { timeout: START_TIMEOUT_MS }).then(
      () => {
        this.#greeted = true;
      },
      (error) => this.#lose(reasonOf(error, START_TIMEOUT_MS)),
    );
  }

  get lost(): boolean {
    return this.#loss !== undefined;
  }

  async listTools(): Promise<unknown[]> {
    await this.#ready;
    if (!this.lost && !this.#client.getServerCapabilities()?.tools) return [];
    const tools: unknown[] = [];
    let cursor: string | undefined;
    for (let pages = 0; pages < MAX_TOOLS; pages++) {
      const page = await this.#ask((options) =>
        this.#client.request({ method: 'tools/list', params: { cursor } }, pageSchema, options),
      );
      if (tools.length + page.tools.length > MAX_TOOLS) break;
      tools.push(...page.tools);
      if (!page.nextCursor) return tools;
      cursor = page.nextCursor;
    }
    throw new Error(`lists more than ${MAX_TOOLS} tools, or pages of them.`);
  }

  callTool(name: string, args: Record<string, unknown>, signal: AbortSignal): Promise<CallToolResult> {
    const request = { method: 'tools/call', params: { name, arguments: args } };
    return this.#ask((options) => this.#client.request(request, CallToolResultSchema, options), signal);
  }

  async close(): Promise<void> {
    this.#lose('is closed');
    await this.#loss?.ended;
  }

  async #ask<T>(send: (options: { timeout: number; signal: AbortSignal }) => Promise<T>, signal?: AbortSignal) {
    const timeout = this.#settings.timeoutSeconds * 1000;
    // A signal of its own: the SDK never stops listening to one, and would cancel requests that ended long ago.
    const request = new AbortController();
    const aborted = Promise.withResolvers<void>();
    const abort = () => {
      request.abort();
      aborted.resolve();
    };
    signal?.addEventListener('abort', abort);
    try {
      await Promise.race([this.#ready, aborted.promise]);
      return await send({ timeout, signal: request.signal });
    } catch (error) {
      signal?.throwIfAborted();
      const reason = this.#loss?.reason ?? reasonOf(error, timeout);
      if (!(error instanceof McpError) || hasCode(error, ErrorCode.RequestTimeout)) await this.#check();
      await this.#loss?.ended;
      const redact = (text: string) => withoutSettings(text, this.#settings);
      const message = `${abridge(redact(reason), MAX_REASON_CHARS)}.${this.lost ? this.#link.lastWords(redact) : ''}`;
      // The protocol says 404. Servers that follow the SDK's examples say 400.
      const turnedAway = error instanceof StreamableHTTPError && (error.code === 404 || error.code === 400);
      throw turnedAway && this.lost ? new SessionExpired(message) : new Error(message);
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }

  /** Gives the connection up unless the server still answers. Other turns' calls share it, so one slow tool must not. */
  async #check(): Promise<void> {
    if (!this.#greeted || this.lost) return;
    this.#checking ??= this.#client
      .ping({ timeout: PING_TIMEOUT_MS })
      .catch((error) => {
        const answered = error instanceof McpError && !hasCode(error, ErrorCode.RequestTimeout);
        if (!answered) this.#lose(reasonOf(error, PING_TIMEOUT_MS));
      })
      .then(() => {
        this.#checking = undefined;
      });
    await this.#checking;
  }

  #lose(reason: string): void {
    this.#loss ??= { reason, ended: Promise.resolve().then(() => this.#link.transport.close()) };
  }
}

function reasonOf(error: unknown, timeoutMs: number): string {
  if (hasCode(error, ErrorCode.RequestTimeout)) return `did not answer within ${timeoutMs / 1000} seconds`;
  if (error instanceof McpError) return `reported an error: ${error.message}`;
  if (error instanceof StreamableHTTPError) return `answered with HTTP status ${error.code}: ${error.message}`;
  if (error instanceof z.core.$ZodError) return `sent an answer that is not MCP: ${z.prettifyError(error)}`;
  // All that fetch says itself is "fetch failed".
  if (error instanceof TypeError && error.cause) return `cannot be reached: ${messageOf(error.cause)}`;
  return `failed: ${messageOf(error)}`;
}
