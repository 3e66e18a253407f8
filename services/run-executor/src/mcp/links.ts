import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { RpcProcess } from '@brood/machines';
import { outboundDispatcher } from '@brood/service/outbound';
import { type McpServerSettings, messageOf } from '@brood/shared';
import {
  type FetchLike,
  type JSONRPCMessage,
  StreamableHTTPClientTransport,
  type Transport,
} from '@modelcontextprotocol/client';
import { fetch, type RequestInit } from 'undici';

/** As much as one message from a command may hold. */
const MAX_RESPONSE_BYTES = 32 * 1024 * 1024;
/** Telling a server that we are leaving is a courtesy, and must not hold up a shutdown. */
const GOODBYE_MS = 1000;

/** The way to a server. Closing its transport twice is harmless, and resolves when nothing of it is left. */
export interface Link {
  transport: Transport;
  /** What a command last printed beside the protocol. */
  outputTail(redact: (text: string) => string): string;
}

type OnLoss = (reason: string) => void;

export function linkTo(settings: McpServerSettings, baseDir: string, onLoss: OnLoss): Link {
  if (settings.url !== undefined) return httpLink(settings.url, settings.headers, onLoss);
  return stdioLink({ ...settings, cwd: resolve(baseDir, settings.cwd ?? '.') }, onLoss);
}

/** The SDK's own transport ends only the process that it started, and not even that one if we are killed. */
function stdioLink(program: Parameters<typeof RpcProcess.start>[0], onLoss: OnLoss): Link {
  const lose = (error: unknown) => onLoss(messageOf(error));
  const starting = RpcProcess.start(program);
  let child: RpcProcess | undefined;
  const listen = async () => {
    child = await starting;
    for await (const message of child.messages()) transport.onmessage?.(message as JSONRPCMessage);
  };
  const transport: Transport = {
    start: async () => void listen().catch(lose),
    send: (message) => starting.then((started) => started.send(message)).catch(lose),
    async close() {
      transport.onclose?.();
      await (await starting.catch(() => undefined))?.stop();
    },
  };
  return { transport, outputTail: (redact) => child?.outputTail(redact) ?? '' };
}

function httpLink(url: string, headers: Record<string, string> | undefined, onLoss: OnLoss): Link {
  // Requests have time limits of their own, which may be longer than the five minutes that fetch allows.
  const dispatcher = outboundDispatcher({ headersTimeout: 0, bodyTimeout: 0 });
  const boundedFetch: FetchLike = async (target, init) => {
    const response = await fetch(target, { ...(init as RequestInit), dispatcher });
    let bytes = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, controller) {
        bytes += chunk.length;
        if (bytes <= MAX_RESPONSE_BYTES) controller.enqueue(chunk);
        else onLoss(`sent a response of over ${MAX_RESPONSE_BYTES} bytes`);
      },
    });
    const { status, statusText } = response;
    return new Response(response.body?.pipeThrough(counter), { status, statusText, headers: [...response.headers] });
  };

  class Http extends StreamableHTTPClientTransport {
    #closed: Promise<void> | undefined;

    override close(): Promise<void> {
      this.#closed ??= (async () => {
        await Promise.race([this.terminateSession().catch(() => {}), sleep(GOODBYE_MS, undefined, { ref: false })]);
        await super.close();
        await dispatcher.destroy();
      })();
      return this.#closed;
    }
  }
  return { transport: new Http(new URL(url), { requestInit: { headers }, fetch: boundedFetch }), outputTail: () => '' };
}
