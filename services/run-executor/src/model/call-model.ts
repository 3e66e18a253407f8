import type { LanguageModelV4FunctionTool, LanguageModelV4StreamPart } from '@ai-sdk/provider';
import { clientFor } from './clients.ts';
import { streamFailure } from './failures.ts';
import { ModelError } from './model-error.ts';
import { buildPrompt } from './prompt.ts';
import { spentLimitIn } from './rate-limits.ts';
import { type Finish, failureAtEnd, isTruncated, ReplyCollector } from './reply.ts';
import { together } from './together.ts';
import type { ModelReply, ModelRequest, ToolSpec } from './types.ts';
import { usageOf } from './usage.ts';

/** Events that can come before an error that refuses the call. */
const PREAMBLE = new Set(['stream-start', 'response-metadata']);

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
  const client = await clientFor(model);
  signal.throwIfAborted();
  const fast = request.fast === true && client.hasFastTier;
  const collector = new ReplyCollector(request.onText);
  let reader: ReadableStreamDefaultReader<LanguageModelV4StreamPart> | undefined;
  try {
    const { stream, response } = await client.sdk.doStream({
      ...client.tune(request, fast),
      prompt: buildPrompt(request, client.style),
      tools: toSdkTools(request.tools),
      abortSignal: signal,
    });
    reader = stream.getReader();
    let isAccepted = false;
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      signal.throwIfAborted();
      if (next.value.type === 'error') throw next.value.error;
      if (!isAccepted && !PREAMBLE.has(next.value.type)) {
        isAccepted = true;
        request.onAccepted?.(spentLimitIn(response?.headers));
      }
      collector.add(next.value);
    }
  } catch (error) {
    // This closes the connection, which stops the model. It rejects when the stream has failed already.
    reader?.cancel().catch(() => {});
    signal.throwIfAborted();
    if (error instanceof ModelError) throw error;
    throw new ModelError(streamFailure(error, collector.parts.length > 0), model.provider);
  }
  await together();
  const { parts } = collector;
  const failure = failureAtEnd(collector.finish?.finishReason, parts);
  if (failure) throw new ModelError(failure, model.provider);
  const finish = collector.finish as Finish;
  return { parts, usage: await usageOf(request, parts, finish, fast), truncated: isTruncated(finish.finishReason) };
}
