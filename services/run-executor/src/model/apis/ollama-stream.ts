import { randomUUID } from 'node:crypto';
import type { LanguageModelV4StreamPart } from '@ai-sdk/provider';
import { z } from 'zod';

const toolCall = z.object({
  id: z.string().optional(),
  function: z.object({ name: z.string(), arguments: z.unknown() }),
});
const chunk = z.object({
  error: z.string().optional(),
  message: z
    .object({ content: z.string(), thinking: z.string(), tool_calls: z.array(toolCall).nullable() })
    .partial()
    .optional(),
  done: z.boolean().optional(),
  done_reason: z.string().optional(),
  prompt_eval_count: z.number().optional(),
  eval_count: z.number().optional(),
});

function* eventsIn(line: string): Generator<LanguageModelV4StreamPart> {
  const { error, message = {}, done, done_reason, prompt_eval_count, eval_count } = chunk.parse(JSON.parse(line));
  if (error) yield { type: 'error', error: { message: error } };
  if (message.thinking) yield { type: 'reasoning-delta', id: 'thinking', delta: message.thinking };
  if (message.content) yield { type: 'text-delta', id: 'text', delta: message.content };
  for (const { id = randomUUID(), function: call } of message.tool_calls ?? []) {
    yield { type: 'tool-call', toolCallId: id, toolName: call.name, input: JSON.stringify(call.arguments ?? {}) };
  }
  if (!done) return;
  yield {
    type: 'finish',
    finishReason: { unified: done_reason === 'length' ? 'length' : 'stop', raw: done_reason },
    usage: {
      inputTokens: { total: prompt_eval_count, noCache: undefined, cacheRead: undefined, cacheWrite: undefined },
      outputTokens: { total: eval_count, text: undefined, reasoning: undefined },
    },
  };
}

/** Ollama streams one JSON object a line. */
export function ollamaEvents(body: ReadableStream<Uint8Array>): ReadableStream<LanguageModelV4StreamPart> {
  let unfinished = '';
  const lines = new TransformStream<string, LanguageModelV4StreamPart>({
    transform(text, controller) {
      const pieces = text.split('\n');
      pieces[0] = unfinished + pieces[0];
      unfinished = pieces.pop() ?? '';
      for (const line of pieces.filter(Boolean)) for (const event of eventsIn(line)) controller.enqueue(event);
    },
  });
  return body.pipeThrough(new TextDecoderStream()).pipeThrough(lines);
}
