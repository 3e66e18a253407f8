// A reply in each API's wire format. A reply is `{ thought, text, calls, inputTokens }`.
import { createHash } from 'node:crypto';
import { encodeEventStreamMessage } from '@copilotkit/aimock';

const OUTPUT_TOKENS = 10;
let ids = 0;

/** Nine letters and digits, as Mistral's are. */
export const shortId = () => `id${String(++ids).padStart(7, '0')}`;
const longId = () => `call_${shortId()}_0123456789abcdef`;

const sse = (events, end = '') => ({
  type: 'text/event-stream',
  body: events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('') + end,
});

const awsEvents = (events) => ({
  type: 'application/vnd.amazon.eventstream',
  body: Buffer.concat(events.map(([type, payload]) => encodeEventStreamMessage(type, payload))),
});

/** `thinking` gives the delta that carries a thought, which differs from server to server. */
export const chat =
  (thinking, newId = longId) =>
  ({ thought, text, calls, inputTokens }) => {
    const tool_calls = calls.map((call, index) => ({ index, id: newId(), type: 'function', function: call }));
    const deltas = [thinking(thought), { content: text }, ...(calls.length > 0 ? [{ tool_calls }] : [])];
    const usage = {
      prompt_tokens: inputTokens,
      completion_tokens: OUTPUT_TOKENS,
      total_tokens: inputTokens + OUTPUT_TOKENS,
    };
    const last = { index: 0, delta: {}, finish_reason: calls.length > 0 ? 'tool_calls' : 'stop' };
    const chunks = deltas.map((delta) => ({ choices: [{ index: 0, delta }] }));
    return sse([...chunks, { choices: [last], usage, x_groq: { usage } }], 'data: [DONE]\n\n');
  };

export function responses({ thought, text, calls, inputTokens }, { include = [] }) {
  const encrypted_content = include.includes('reasoning.encrypted_content') ? `encrypted ${thought}` : undefined;
  const message = { type: 'message', id: `msg_${shortId()}`, role: 'assistant', status: 'completed', content: [] };
  const output = [
    { type: 'reasoning', id: `rs_${shortId()}`, summary: [], status: 'completed', encrypted_content },
    message,
    ...calls.map((call) => ({
      type: 'function_call',
      id: `fc_${shortId()}`,
      call_id: longId(),
      status: 'completed',
      ...call,
    })),
  ];
  const delta = {
    type: 'response.output_text.delta',
    item_id: message.id,
    output_index: 1,
    content_index: 0,
    delta: text,
  };
  const usage = { input_tokens: inputTokens, output_tokens: OUTPUT_TOKENS };
  return sse([
    ...output.flatMap((item, output_index) => [
      { type: 'response.output_item.added', output_index, item },
      ...(item === message ? [delta] : []),
      { type: 'response.output_item.done', output_index, item },
    ]),
    { type: 'response.completed', response: { object: 'response', status: 'completed', output, usage } },
  ]);
}

/** Stands for all that came before a thinking block. Cache marks move from request to request, and are no part of it. */
export function signatureAfter({ system, tools, messages }, count = messages.length) {
  const prefix = JSON.stringify([system, tools, messages.slice(0, count)], (key, value) =>
    key === 'cache_control' ? undefined : value,
  );
  return createHash('sha256').update(prefix).digest('base64');
}

function claudeEvents({ thought, text, calls, inputTokens }, request) {
  const blocks = [
    [
      { type: 'thinking', thinking: '' },
      { type: 'thinking_delta', thinking: thought },
      { type: 'signature_delta', signature: signatureAfter(request) },
    ],
    [
      { type: 'text', text: '' },
      { type: 'text_delta', text },
    ],
    ...calls.map((call) => [
      { type: 'tool_use', id: `toolu_${shortId()}`, name: call.name, input: {} },
      { type: 'input_json_delta', partial_json: call.arguments },
    ]),
  ];
  const stop_reason = calls.length > 0 ? 'tool_use' : 'end_turn';
  return [
    { type: 'message_start', message: { usage: { input_tokens: inputTokens } } },
    ...blocks.flatMap(([content_block, ...deltas], index) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: OUTPUT_TOKENS } },
    { type: 'message_stop' },
  ];
}

export const claude = (reply, request) => sse(claudeEvents(reply, request));

export const claudeOnBedrock = (reply, request) =>
  awsEvents(
    claudeEvents(reply, request).map((event) => [
      'chunk',
      { bytes: Buffer.from(JSON.stringify(event)).toString('base64') },
    ]),
  );

export function converse({ text, calls, inputTokens }) {
  const usage = { inputTokens, outputTokens: OUTPUT_TOKENS, totalTokens: inputTokens + OUTPUT_TOKENS };
  return awsEvents([
    ['contentBlockDelta', { contentBlockIndex: 0, delta: { text } }],
    ['contentBlockStop', { contentBlockIndex: 0 }],
    ...calls.flatMap((call, index) => {
      const contentBlockIndex = index + 1;
      return [
        ['contentBlockStart', { contentBlockIndex, start: { toolUse: { toolUseId: longId(), name: call.name } } }],
        ['contentBlockDelta', { contentBlockIndex, delta: { toolUse: { input: call.arguments } } }],
        ['contentBlockStop', { contentBlockIndex }],
      ];
    }),
    ['messageStop', { stopReason: calls.length > 0 ? 'tool_use' : 'end_turn' }],
    ['metadata', { usage }],
  ]);
}

export function gemini({ thought, text, calls, inputTokens }) {
  const called = calls.map((call, index) => ({
    functionCall: { name: call.name, args: JSON.parse(call.arguments) },
    thoughtSignature: index === 0 ? `signed ${thought}` : undefined,
  }));
  const usageMetadata = { promptTokenCount: inputTokens, candidatesTokenCount: OUTPUT_TOKENS };
  return sse([{ candidates: [{ content: { parts: [{ text }, ...called] }, finishReason: 'STOP' }], usageMetadata }]);
}

export function ollama({ thought, text, calls, inputTokens }) {
  const tool_calls = calls.map((call) => ({
    id: longId(),
    function: { name: call.name, arguments: JSON.parse(call.arguments) },
  }));
  const lines = [
    { message: { content: '', thinking: thought } },
    { message: { content: text, tool_calls } },
    { done: true, done_reason: 'stop', prompt_eval_count: inputTokens, eval_count: OUTPUT_TOKENS },
  ];
  return { type: 'application/x-ndjson', body: lines.map((line) => `${JSON.stringify(line)}\n`).join('') };
}
