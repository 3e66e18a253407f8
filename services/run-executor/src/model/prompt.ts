import type {
  LanguageModelV4Message,
  LanguageModelV4Prompt,
  LanguageModelV4ToolResultPart,
  SharedV4ProviderOptions,
} from '@ai-sdk/provider';
import type { ReplyPart, ToolCall } from '@brood/shared';
import { type CacheMarks, markCache } from './cache-marks.ts';
import type { MediaPart, Message, ModelRequest } from './types.ts';

/** What an API needs of a conversation, beyond what all of them do. */
export interface PromptStyle {
  cacheMarks?: CacheMarks;
  /** Many chat templates refuse two user messages in a row. */
  joinsUserMessages?: boolean;
  /** Mistral's models refuse a user message straight after tool results. */
  repliesAfterTools?: boolean;
  /** Gemini may put a thought signature on a text part with no text. */
  signsEmptyText?: boolean;
  /** Thinking holds only after what it first followed. Sending it after anything else voids all later thinking too. */
  bindsThinking?: boolean;
  /** A tool's result can hold images and PDFs. Otherwise they follow in a user message. */
  hasFilesInResults?: boolean;
}

type MessageOf<Role> = Extract<Message, { role: Role }>;
type AssistantContent = Extract<LanguageModelV4Message, { role: 'assistant' }>['content'];

/** Anthropic refuses blank text, and half a surrogate pair, which cutting a string can leave. */
const sendable = (text: string) => (isBlank(text) ? '(empty)' : text.toWellFormed());
const isBlank = (text: string) => !/\S/.test(text);
/** A model can call a name that no API accepts back. */
const sendableName = (name: string) => name.replace(/[^\w-]/g, '_').slice(0, 64) || '_';

const toSdkPart = (part: MediaPart) =>
  part.type === 'text'
    ? { ...part }
    : { type: part.type, mediaType: part.mediaType, data: { type: 'data' as const, data: part.base64 } };

/** With no file among them, media parts join the text, since some servers take no list of parts. */
function withMedia(text: string, media: MediaPart[] = []): { text: string; files: MediaPart[] } {
  if (media.length === 0) return { text, files: media };
  const texts = media.flatMap((part) => (part.type === 'text' ? part.text : []));
  return texts.length < media.length ? { text, files: media } : { text: [text, ...texts].join('\n'), files: [] };
}

/** Every API wants an object, whatever the model wrote. */
function inputOf(text: string): unknown {
  if (isBlank(text)) return {};
  try {
    const input: unknown = JSON.parse(text);
    if (typeof input === 'object' && input !== null && !Array.isArray(input)) return input;
  } catch {
    // Wrapped below, so that the model sees what its call's error is about.
  }
  return { invalidArguments: text.toWellFormed() };
}

const inputs = new WeakMap<ToolCall, unknown>();

/** A call can be in many requests, and its arguments may hold a whole file. */
function cachedInputOf(call: ToolCall): unknown {
  if (!inputs.has(call)) inputs.set(call, inputOf(call.arguments));
  return inputs.get(call);
}

/** A reply, or the end of one, that holds only thinking is refused, and so is left out. */
export const isSentReply = (message: Message): boolean =>
  message.role === 'assistant' &&
  message.parts.some((part) => part.type === 'tool-call' || (part.type === 'text' && !isBlank(part.text)));

const NO_IDS = new Set<string>();

/** Each message is rendered from those before it alone, so a longer conversation has the same prefix. */
class PromptBuilder {
  readonly prompt: LanguageModelV4Prompt = [];
  readonly #style: PromptStyle;
  readonly #modelRef: string;
  readonly #usedIds = new Set<string>();
  /** Those of the messages that are left out. */
  readonly #earlierIds: ReadonlySet<string>;
  /** The last reply's calls that have no result yet: the id that is stored, and the one that was sent. */
  readonly #unanswered: { storedId: string; id: string }[] = [];

  constructor(style: PromptStyle, modelRef: string, earlierIds: ReadonlySet<string> = NO_IDS) {
    this.#earlierIds = earlierIds;
    this.#style = style;
    this.#modelRef = modelRef;
  }

  addUser(said: string, media?: MediaPart[]): void {
    const { text, files } = withMedia(said, media);
    const last = this.prompt.at(-1);
    if (last?.role === 'user' && this.#style.joinsUserMessages) {
      const end = last.content.at(-1);
      if (end?.type === 'text') end.text += `\n\n${sendable(text)}`;
      else last.content.push({ type: 'text', text: sendable(text) });
      last.content.push(...files.map(toSdkPart));
      return;
    }
    if (last?.role === 'tool' && this.#style.repliesAfterTools) {
      this.prompt.push({ role: 'assistant', content: [{ type: 'text', text: 'Noted.' }] });
    }
    this.prompt.push({ role: 'user', content: [{ type: 'text', text: sendable(text) }, ...files.map(toSdkPart)] });
  }

  addAssistant({ model, parts, prefixChanged }: MessageOf<'assistant'>): void {
    this.#unanswered.length = 0;
    const content: AssistantContent = [];
    const isOwn = model === this.#modelRef && !(prefixChanged && this.#style.bindsThinking);
    for (const part of parts) this.#addPart(content, part, isOwn);
    while (content.at(-1)?.type === 'reasoning') content.pop();
    this.giveTurnToModel();
    this.prompt.push({ role: 'assistant', content });
  }

  addResults({ results }: MessageOf<'tool'>): void {
    if (results.length === 0) return;
    const following: MediaPart[] = [];
    const outputOf = ({
      isError,
      text: said,
      media,
    }: (typeof results)[number]): LanguageModelV4ToolResultPart['output'] => {
      const { text, files } = withMedia(said, media);
      if (files.length > 0 && this.#style.hasFilesInResults && !isError) {
        return { type: 'content', value: [{ type: 'text', text: sendable(text) }, ...files.map(toSdkPart)] };
      }
      following.push(...files);
      return { type: isError ? 'error-text' : 'text', value: sendable(text) };
    };
    const content = results.map(
      (result): LanguageModelV4ToolResultPart => ({
        type: 'tool-result',
        toolCallId: this.#answer(result.callId),
        toolName: sendableName(result.name),
        output: outputOf(result),
      }),
    );
    this.prompt.push({ role: 'tool', content });
    if (following.length > 0) this.addUser('These are part of the tool results above, not from the user.', following);
  }

  /** A model speaks only after a user or a tool. */
  giveTurnToModel(): void {
    const role = this.prompt.at(-1)?.role;
    if (role !== 'user' && role !== 'tool') this.addUser('Continue.');
  }

  #addPart(content: AssistantContent, part: ReplyPart, isOwn: boolean): void {
    const providerOptions = isOwn ? (part.providerData as SharedV4ProviderOptions | undefined) : undefined;
    if (part.type === 'tool-call') {
      const toolCallId = this.#idFor(part.id, isOwn);
      const toolName = sendableName(part.name);
      content.push({ type: 'tool-call', toolCallId, toolName, input: cachedInputOf(part), providerOptions });
    } else if (part.type === 'thinking') {
      if (isOwn) content.push({ type: 'reasoning', text: part.text, providerOptions });
    } else if (!isBlank(part.text) || (providerOptions && this.#style.signsEmptyText)) {
      content.push({ type: 'text', text: part.text.toWellFormed(), providerOptions });
    }
  }

  /** A model gets its own ids back. Others are replaced by nine letters and digits, which every API accepts. */
  #idFor(storedId: string, isOwn: boolean): string {
    let id = isOwn ? storedId : '';
    const [used, earlier] = [this.#usedIds, this.#earlierIds];
    for (let n = used.size + earlier.size; !id || used.has(id) || earlier.has(id); n++)
      id = `call${n.toString(36).padStart(5, '0')}`;
    used.add(id);
    this.#unanswered.push({ storedId, id });
    return id;
  }

  /** The id under which a call was sent. Results come in the order of their calls. */
  #answer(storedId: string): string {
    const place = this.#unanswered.findIndex((call) => call.storedId === storedId);
    return (place < 0 ? undefined : this.#unanswered.splice(place, 1)[0]?.id) ?? storedId;
  }
}

/** With `excerpt`, only those messages are rendered, and the ids of the others' tool calls are not used again. */
export function buildPrompt(
  request: ModelRequest,
  style: PromptStyle,
  keepsLong = false,
  excerpt?: { messages: Message[]; callIds: ReadonlySet<string> },
): LanguageModelV4Prompt {
  const builder = new PromptBuilder(style, request.model.ref, excerpt?.callIds);
  if (!isBlank(request.system)) builder.prompt.push({ role: 'system', content: request.system.toWellFormed() });
  let ownFrom = 0;
  for (const message of (excerpt ?? request).messages) {
    if (message.role === 'user' && message.opensFork) ownFrom = builder.prompt.length;
    if (message.role === 'user') builder.addUser(message.text, message.media);
    else if (message.role === 'tool') builder.addResults(message);
    else if (isSentReply(message)) builder.addAssistant(message);
  }
  builder.giveTurnToModel();
  if (style.cacheMarks) markCache(builder.prompt, style.cacheMarks, ownFrom, keepsLong);
  return builder.prompt;
}
