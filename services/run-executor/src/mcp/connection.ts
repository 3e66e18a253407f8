import { abridge, type McpServerSettings, messageOf, withoutSettings } from '@brood/shared';
import {
  type CallToolResult,
  Client,
  ProtocolError,
  SdkError,
  SdkErrorCode,
  SdkHttpError,
  type Tool,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import manifest from '../../package.json' with { type: 'json' };
import { type Link, linkTo } from './links.ts';
import type { CallMeta } from './tool.ts';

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

const isTimeout = (error: unknown) => error instanceof SdkError && error.code === SdkErrorCode.RequestTimeout;

/** `legacy` is the `initialize` handshake. `auto` asks for 2026-07-28 with `server/discover`, and falls back to that. */
type Greeting = 'legacy' | 'auto';

/** One session with a server, from its greeting until it is lost. Errors are worded to follow the server's name. */
export class Connection {
  readonly #settings: McpServerSettings;
  readonly #baseDir: string;
  readonly #onToolsChanged: () => void;
  readonly #ready: Promise<void>;
  #client!: Client;
  #link!: Link;
  #greeted = false;
  #subscribed = false;
  #loss: { reason: string; ended: Promise<void> } | undefined;
  #checking: Promise<void> | undefined;

  constructor(settings: McpServerSettings, baseDir: string, onToolsChanged: () => void) {
    this.#settings = settings;
    this.#baseDir = baseDir;
    this.#onToolsChanged = onToolsChanged;
    // Some older commands exit or fall silent at any request before `initialize`, so a command gets that one first.
    const [first, second]: [Greeting, Greeting] = settings.url === undefined ? ['legacy', 'auto'] : ['auto', 'legacy'];
    this.#ready = this.#greet(first)
      .catch((error) => (this.lost || isTimeout(error) ? Promise.reject(error) : this.#greet(second)))
      .catch((error) => this.#lose(reasonOf(error, START_TIMEOUT_MS)));
  }

  async #greet(mode: Greeting): Promise<void> {
    void this.#link?.transport.close();
    const link = linkTo(this.#settings, this.#baseDir, (reason) => link === this.#link && this.#lose(reason));
    this.#link = link;
    this.#client = new Client({ name: 'brood', version: manifest.version }, { versionNegotiation: { mode } });
    this.#client.setNotificationHandler('notifications/tools/list_changed', this.#onToolsChanged);
    // A broken HTTP stream fails no request by itself: the call would wait out its time.
    this.#client.onerror = () => void this.#check();
    await this.#client.connect(link.transport, { timeout: START_TIMEOUT_MS });
    this.#greeted = true;
  }

  get #isModern(): boolean {
    return this.#client.getProtocolEra() === 'modern';
  }

  get lost(): boolean {
    return this.#loss !== undefined;
  }

  async listTools(): Promise<unknown[]> {
    await this.#ready;
    if (!this.lost && !this.#client.getServerCapabilities()?.tools) return [];
    await this.#subscribe();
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

  /** From 2026-07-28 on, the tool's schema may name arguments that must be repeated in HTTP headers. */
  callTool(
    toolDefinition: Tool,
    args: Record<string, unknown>,
    signal: AbortSignal,
    meta?: CallMeta,
  ): Promise<CallToolResult> {
    const params = { name: toolDefinition.name, arguments: args, _meta: meta };
    return this.#ask((options) => this.#client.callTool(params, { ...options, toolDefinition }), signal);
  }

  async close(): Promise<void> {
    this.#lose('is closed');
    await this.#loss?.ended;
  }

  /** From 2026-07-28 on, a server announces changes only to those who ask. Failing that, the list is read again later. */
  async #subscribe(): Promise<void> {
    if (this.#subscribed || !this.#isModern || !this.#client.getServerCapabilities()?.tools?.listChanged) return;
    const subscription = await this.#client
      .listen({ toolsListChanged: true }, { timeout: PING_TIMEOUT_MS })
      .catch(() => undefined);
    this.#subscribed = subscription !== undefined;
    void subscription?.closed.then(() => {
      this.#subscribed = false;
      if (!this.lost) this.#onToolsChanged();
    });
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
      if (!(error instanceof ProtocolError)) await this.#check();
      await this.#loss?.ended;
      const redact = (text: string) => withoutSettings(text, this.#settings);
      const message = `${abridge(redact(reason), MAX_REASON_CHARS)}.${this.lost ? this.#link.outputTail(redact) : ''}`;
      // The protocol says 404. Servers that follow the SDK's examples say 400.
      const turnedAway = error instanceof SdkHttpError && (error.status === 404 || error.status === 400);
      throw turnedAway && this.lost ? new SessionExpired(message) : new Error(message);
    } finally {
      signal?.removeEventListener('abort', abort);
    }
  }

  /** Gives the connection up unless the server still answers. Other turns' calls share it, so one slow tool must not. */
  async #check(): Promise<void> {
    if (!this.#greeted || this.lost) return;
    // 2026-07-28 has no ping.
    this.#checking ??= this.#client[this.#isModern ? 'discover' : 'ping']({ timeout: PING_TIMEOUT_MS })
      .catch((error) => {
        if (!(error instanceof ProtocolError)) this.#lose(reasonOf(error, PING_TIMEOUT_MS));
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
  if (isTimeout(error)) return `did not answer within ${timeoutMs / 1000} seconds`;
  if (error instanceof ProtocolError) return `reported an error: ${error.message}`;
  if (error instanceof SdkHttpError) return `answered with HTTP status ${error.status}: ${error.message}`;
  if (error instanceof SdkError && error.code === SdkErrorCode.InvalidResult)
    return `sent an answer that is not MCP: ${error.message}`;
  // All that fetch says itself is "fetch failed".
  if (error instanceof TypeError && error.cause) return `cannot be reached: ${messageOf(error.cause)}`;
  return `failed: ${messageOf(error)}`;
}
