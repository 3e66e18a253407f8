// Ollama's own API. No other lets a caller set the context's size, or forbid cutting the conversation to fit it.
import type { LanguageModelV4CallOptions, LanguageModelV4Message } from '@ai-sdk/provider';
import { type Model, VENDORS } from '@brood/shared';
import { z } from 'zod';
import { ModelError } from '../model-error.ts';
import { alwaysThinks, type Client, connectionTo } from './client.ts';
import { commonEffortOf } from './compatible.ts';
import { ollamaEvents } from './ollama-stream.ts';

const description = z.object({ capabilities: z.array(z.string()) });

const textIn = (parts: { type: string; text?: string }[], type: string) =>
  parts.map((part) => (part.type === type ? part.text : '')).join('');

function toOllama({ role, content }: LanguageModelV4Message): object[] {
  if (role === 'system') return [{ role, content }];
  if (role === 'user') {
    const files = content.filter((part) => part.type === 'file');
    if (files.some(({ mediaType }) => !mediaType.startsWith('image/'))) throw new Error('Ollama takes no PDF');
    const images = files.flatMap(({ data }) => (data.type === 'data' ? data.data : []));
    return [{ role, content: textIn(content, 'text'), images: images.length > 0 ? images : undefined }];
  }
  if (role === 'tool') {
    return content
      .filter((part) => part.type === 'tool-result')
      .map(({ toolCallId, toolName, output }) => ({
        role,
        tool_call_id: toolCallId,
        tool_name: toolName,
        content: 'value' in output ? output.value : '',
      }));
  }
  const calls = content
    .filter((part) => part.type === 'tool-call')
    .map(({ toolCallId, toolName, input }, index) => ({
      id: toolCallId,
      function: { index, name: toolName, arguments: input },
    }));
  const thinking = textIn(content, 'reasoning') || undefined;
  return [{ role, content: textIn(content, 'text'), thinking, tool_calls: calls.length > 0 ? calls : undefined }];
}

function chatRequest({ id, provider }: Model, call: LanguageModelV4CallOptions) {
  // A server that only its reply showed to be Ollama has the general default, whose memory it may not have.
  const contextWindow =
    provider.models?.find((listed) => listed.id === id)?.contextWindow ?? VENDORS.ollama.contextWindow;
  return {
    model: id,
    messages: call.prompt.flatMap(toOllama),
    tools: call.tools
      ?.filter((tool) => tool.type === 'function')
      .map(({ type, name, description, inputSchema }) => ({
        type,
        function: { name, description, parameters: inputSchema },
      })),
    think: call.providerOptions?.ollama?.think,
    options: { num_ctx: contextWindow, num_predict: call.maxOutputTokens },
    // Too long a conversation is then refused, and a reply ends where the context does.
    truncate: false,
    shift: false,
  };
}

export const ollamaRootOf = (root: string): string => root.replace(/\/(v1|api)$/, '');

/** A proxy that passes on only `/v1` answers so. */
const hidesOwnApi = (error: unknown) =>
  error instanceof ModelError &&
  (error.kind === 'key' || (error.kind === 'permanent' && error.status)) &&
  !/model .*not found/.test(error.message);

/** Nothing, where Ollama was configured under another API and its own is out of reach. */
export async function ollamaClient(model: Model): Promise<Client | undefined> {
  const { id, provider } = model;
  const { baseURL, apiKey, fetch } = connectionTo(provider, 'ollama');
  const root = ollamaRootOf(baseURL);
  const headers = { 'content-type': 'application/json', authorization: `Bearer ${apiKey}`, ...provider.headers };
  const post = (path: string, body: object, signal?: AbortSignal) =>
    fetch(`${root}/api/${path}`, { headers, body: JSON.stringify(body), signal });

  const shown = await post('show', { model: id }).then(
    async (response) => description.safeParse(await response.json().catch(() => {})).data,
    (error) => {
      if (!hidesOwnApi(error)) throw error;
    },
  );
  if (!shown && provider.api !== 'ollama') return undefined;
  const canThink = shown?.capabilities.includes('thinking');
  return {
    sdk: {
      async doStream(call) {
        const { body } = await post('chat', chatRequest(model, call), call.abortSignal);
        return { stream: ollamaEvents(body as ReadableStream<Uint8Array>) };
      },
    },
    style: { joinsUserMessages: true },
    hasFastTier: false,
    tune({ maxOutputTokens, thinking }) {
      // It refuses `think` for a model that cannot, and only gpt-oss has levels.
      const think = alwaysThinks(id) ? commonEffortOf(id, thinking) : thinking !== 'off';
      return { maxOutputTokens, providerOptions: canThink && thinking ? { ollama: { think } } : undefined };
    },
  };
}
