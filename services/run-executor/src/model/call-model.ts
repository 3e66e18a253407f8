import type { LanguageModelV4FunctionTool, LanguageModelV4StreamPart } from '@ai-sdk/provider';
import { unlessAborted } from '@brood/shared';
import type { CallSettings } from './apis/client.ts';
import { OllamaFound } from './apis/compatible.ts';
import { clientFor, forgetClient, type KeptClient, treatAsOllama } from './clients.ts';
import { corrected } from './corrections.ts';
import { isMalformedCall, streamFailure } from './failures.ts';
import { ModelError } from './model-error.ts';
import { buildPrompt } from './prompt.ts';
import { spentLimitIn } from './rate-limits.ts';
import { failureAtEnd, isTruncated, malformedCallAtEnd, ReplyCollector } from './reply.ts';
import { joinReplyBatch } from './reply-batch.ts';
import { RequestBody } from './request-body.ts';
import { callsBySignal, type TransportCall } from './transport-call.ts';
import type { ModelReply, ModelRequest, ToolSpec } from './types.ts';
import { usageOf } from './usage.ts';

/** Events that can come before an error that refuses the call. */
const PREAMBLE = new Set(['stream-start', 'response-metadata']);

/** A conversation's calls share a signal. */
const lastBodies = new WeakMap<AbortSignal, RequestBody | undefined>();
const sdkTools = new WeakMap<readonly ToolSpec[], LanguageModelV4FunctionTool[]>();

function toSdkTools(tools: readonly ToolSpec[]): LanguageModelV4FunctionTool[] {
  let converted = sdkTools.get(tools);
  if (!converted) {
    converted = tools.map(({ name, description, parameters }) => ({
      type: 'function',
      name,
      description,
      inputSchema: parameters,
    }));
    sdkTools.set(tools, converted);
  }
  return converted;
}

/** One streamed attempt. It rejects with a `ModelError`, or with the signal's reason once that is aborted. */
export async function callModel(request: ModelRequest): Promise<ModelReply> {
  const { model, signal } = request;
  try {
    const client = await unlessAborted(clientFor(model), signal);
    if (client.signIn) await unlessAborted(client.signIn(), signal);
    const fast = request.fast === true && client.hasFastTier;
    const { maxOutputTokens, thinking } = request;
    return await askCorrecting(client, request, client.corrections.apply({ maxOutputTokens, thinking, fast }));
  } catch (error) {
    if (error instanceof OllamaFound) {
      treatAsOllama(model);
      return callModel(request);
    }
    if (error instanceof ModelError && error.kind === 'key') forgetClient(model);
    throw error;
  }
}

async function askCorrecting(client: KeptClient, request: ModelRequest, settings: CallSettings): Promise<ModelReply> {
  try {
    return await ask(client, request, settings);
  } catch (error) {
    const next = error instanceof ModelError && corrected(settings, error);
    if (!next) throw error;
    const reply = await askCorrecting(client, request, next);
    // An overflow is this request's alone.
    if (error.kind === 'permanent') client.corrections.remember(settings, next);
    return reply;
  }
}

async function ask(client: KeptClient, request: ModelRequest, settings: CallSettings): Promise<ModelReply> {
  const collector = new ReplyCollector(request.onText);
  const malformedCall = await readReply(client, request, settings, collector).then(
    () => malformedCallAtEnd(collector.finish),
    (error) => {
      if (error instanceof ModelError && isMalformedCall(error)) return error.message;
      throw error;
    },
  );
  await joinReplyBatch();
  const { finish } = collector;
  // The model is asked to make its calls again, so none of this reply's is run.
  const parts = malformedCall ? collector.parts.filter(({ type }) => type !== 'tool-call') : collector.parts;
  const failure = !malformedCall && failureAtEnd(finish?.finishReason, parts);
  if (failure) throw new ModelError(failure, request.model.provider);
  if (finish) client.annotate?.(parts, finish);
  const usage = await usageOf(request, parts, finish, settings.fast);
  return { parts, usage, truncated: finish !== undefined && isTruncated(finish.finishReason), malformedCall };
}

async function readReply(client: KeptClient, request: ModelRequest, settings: CallSettings, collector: ReplyCollector) {
  const { model, signal, onHeld } = request;
  let reader: ReadableStreamDefaultReader<LanguageModelV4StreamPart> | undefined;
  let isAccepted = false;
  const accept = (headers: Record<string, string> | undefined) => {
    if (!isAccepted) request.onAccepted?.(spentLimitIn(headers));
    isAccepted = true;
  };
  const hold: TransportCall['onHeld'] = (release, headers) => {
    accept(headers);
    onHeld?.(release);
  };
  try {
    const mayKeepLong = client.style.cacheMarks?.long !== undefined && !settings.omitsTtl;
    const keepsLong = mayKeepLong && (await request.cache?.keepsLong());
    const body = RequestBody.for(client, request.messages, lastBodies.get(signal));
    lastBodies.set(signal, body);
    const prompt = buildPrompt(request, client.style, keepsLong, body);
    body?.notePrompt(prompt);
    client.adaptPrompt?.(prompt);
    // A server's first reply is read at once, since it may show that another client is needed.
    callsBySignal.set(signal, { body, onHeld: onHeld && client.hasReplied ? hold : undefined });
    const { stream, response } = await client.sdk.doStream({
      ...client.tune(settings, request.cache?.key),
      prompt,
      tools: toSdkTools(request.tools),
      abortSignal: signal,
    });
    reader = stream.getReader();
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      if (next.value.type === 'error') throw next.value.error;
      if (!PREAMBLE.has(next.value.type)) accept(response?.headers);
      collector.add(next.value);
    }
    signal.throwIfAborted();
    client.hasReplied = true;
  } catch (error) {
    // This closes the connection, which stops the model. It rejects when the stream has failed already.
    reader?.cancel().catch(() => {});
    signal.throwIfAborted();
    if (error instanceof ModelError || error instanceof OllamaFound) throw error;
    throw new ModelError(streamFailure(error, collector.parts.length > 0), model.provider);
  } finally {
    callsBySignal.delete(signal);
  }
}
