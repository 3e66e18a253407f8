import type {
  LanguageModelV4FinishReason,
  LanguageModelV4StreamPart,
  SharedV4ProviderMetadata,
} from '@ai-sdk/provider';
import { abridge, type ReplyPart, textOf } from '@brood/shared';
import type { Failure } from './model-error.ts';

export type Finish = Extract<LanguageModelV4StreamPart, { type: 'finish' }>;
type Block = Exclude<ReplyPart, { type: 'tool-call' }>;

/** Finish reasons that compatible servers use and the SDK does not know. */
const OTHER_STOP = /^(eos|end|stop|complete|tool|function)/i;
const OTHER_LENGTH = /length|max_tokens|context_window/i;
/** Gemini's and Bedrock's finish reasons for a tool call that they could not read. */
const MALFORMED_CALL = /malformed_(function_call|tool_use|model_output)|unexpected_tool_call/i;

/** Gemini's explanation quotes the whole call. */
const MAX_EXPLANATION_CHARS = 1000;

function keepMetadata(part: ReplyPart, metadata: SharedV4ProviderMetadata | undefined): void {
  for (const name in metadata) {
    part.providerData ??= {};
    part.providerData[name] = { ...part.providerData[name], ...metadata[name] };
  }
}

/** Gathers a stream's events into the parts of a reply. */
export class ReplyCollector {
  finish?: Finish;
  readonly #parts: ReplyPart[] = [];
  readonly #blocks = new Map<string, Block>();
  readonly #onText?: (delta: string) => void;

  constructor(onText?: (delta: string) => void) {
    this.#onText = onText;
  }

  get parts(): ReplyPart[] {
    return this.#parts.filter((part) => part.type === 'tool-call' || part.text || part.providerData);
  }

  add(event: LanguageModelV4StreamPart): void {
    switch (event.type) {
      case 'text-start':
      case 'reasoning-start':
        // A server may use an id again for a later block.
        this.#blocks.delete(event.id);
        this.#blockOf(event);
        break;
      case 'text-delta':
      case 'reasoning-delta':
        this.#blockOf(event).text += event.delta;
        if (event.type === 'text-delta' && event.delta) this.#onText?.(event.delta);
        break;
      case 'text-end':
      case 'reasoning-end':
        this.#blockOf(event);
        break;
      case 'tool-call': {
        const call: ReplyPart = {
          type: 'tool-call',
          id: event.toolCallId,
          name: event.toolName,
          arguments: event.input,
        };
        keepMetadata(call, event.providerMetadata);
        this.#parts.push(call);
        break;
      }
      case 'finish':
        this.finish = event;
    }
  }

  /** Any event of a block can bring its signature. */
  #blockOf(event: { type: string; id: string; providerMetadata?: SharedV4ProviderMetadata }): Block {
    const type = event.type.startsWith('text') ? 'text' : 'thinking';
    const open = this.#blocks.get(event.id);
    const block: Block = open?.type === type ? open : { type, text: '' };
    if (block !== open) {
      this.#blocks.set(event.id, block);
      this.#parts.push(block);
    }
    keepMetadata(block, event.providerMetadata);
    return block;
  }
}

export const isTruncated = ({ unified, raw = '' }: LanguageModelV4FinishReason): boolean =>
  unified === 'length' || (unified === 'other' && OTHER_LENGTH.test(raw));

/** What the provider said, if it ended the reply at a tool call that it could not read. */
export function malformedCallAtEnd(finish: Finish | undefined): string | undefined {
  const raw = finish?.finishReason.raw ?? '';
  if (!MALFORMED_CALL.test(raw)) return undefined;
  const explanation =
    finish?.providerMetadata?.google?.finishMessage ?? finish?.providerMetadata?.vertex?.finishMessage;
  return typeof explanation === 'string' ? abridge(explanation, MAX_EXPLANATION_CHARS) : raw;
}

/** Why a stream that ended without an error is still no answer, if it is none. */
export function failureAtEnd(reason: LanguageModelV4FinishReason | undefined, parts: ReplyPart[]): Failure | undefined {
  const { unified, raw = '' } = reason ?? {};
  // OpenRouter's SDK calls any reply with a tool call complete, even one that its server ended with an error.
  const isWhole = unified === 'stop' || (unified === 'tool-calls' && raw !== 'error');
  if (isWhole || (reason && isTruncated(reason))) return undefined;
  if (unified === 'other' && OTHER_STOP.test(raw)) return undefined;
  if (unified === 'content-filter') {
    const message = `The provider declined to answer (${raw || 'refusal'}). ${textOf(parts)}`.trim();
    return { message, kind: 'permanent', mayHaveBilled: true };
  }
  return { message: `The reply broke off: ${raw || 'no finish reason'}`, kind: 'transient', mayHaveBilled: true };
}
