// Has the SDK serialise each message of a conversation once, where it would do so again for each request.
import { randomBytes } from 'node:crypto';
import type { LanguageModelV4Prompt } from '@ai-sdk/provider';
import type { Client } from './apis/client.ts';
import { isSentReply } from './prompt.ts';
import type { Message } from './types.ts';
import { charsOfMessage } from './usage.ts';

/** Many turns end after a request or two. */
const MIN_MESSAGES = 6;
/** About a million tokens. A larger request is sent in slices, with no copy kept. */
const MAX_CHARS = 4 * 1024 * 1024;
const MIN_BUFFER_BYTES = 16 * 1024;

/** It never leaves this process, so no text can contain it. */
const MARK = randomBytes(12).toString('hex');
/** An exchange that can go before any reply, and shows where that place is in the SDK's JSON. */
const DIVIDER: Message[] = [
  { role: 'assistant', model: '', parts: [{ type: 'text', text: MARK }] },
  { role: 'user', text: MARK },
];
/** What every API's list has between two messages. */
const NEXT_MESSAGE = ',{';

/** They can make a request far larger than its texts. */
const hasMedia = (message: Message): boolean =>
  message.role === 'tool' ? message.results.some(({ media }) => media) : 'media' in message && !!message.media;

/** The SDK's JSON before, between and after the two dividers. */
function splitAtDividers(json: string): [string, string, string] {
  const mark = json.indexOf(MARK);
  const end = json.indexOf(NEXT_MESSAGE, json.indexOf(MARK, mark + 1));
  const parts = json.split(json.slice(json.lastIndexOf(NEXT_MESSAGE, mark), end));
  if (parts.length !== 3) throw new Error("the provider's SDK has rearranged the messages of the request");
  return parts as [string, string, string];
}

/** Cache marks move on with each request, and lie no further back than the last reply but one. */
function endOfUnmarked(messages: Message[]): number {
  const last = messages.findLastIndex(isSentReply);
  return messages.findLastIndex((message, place) => place < last && isSentReply(message));
}

/**
 * The bytes of a conversation's latest request. Those of its messages from the first reply on are kept, and the SDK is
 * given only the others: the opening, the messages to be kept from now on (between dividers), and any that follow.
 */
export class RequestBody {
  /** Those of the tool calls in the messages that are kept. */
  readonly callIds = new Set<string>();
  /** What the SDK is to be given for the next request. */
  messages: Message[] = [];
  readonly #client: Client;
  #kept: Message[] = [];
  #added: { messages: Message[]; callIds: string[] } = { messages: [], callIds: [] };
  #bytes = Buffer.alloc(0);
  /** Where the kept messages are in `#bytes`. */
  #start = 0;
  #end = 0;

  private constructor(client: Client) {
    this.#client = client;
  }

  /** There is none for a request that is better serialised whole. `last` is the conversation's last body. */
  static for(client: Client, messages: Message[], last: RequestBody | undefined): RequestBody | undefined {
    if (client.needsWholeRequest || messages.length < MIN_MESSAGES) return undefined;
    const first = messages.findIndex(isSentReply);
    const end = client.style.cacheMarks ? endOfUnmarked(messages) : messages.length;
    if (first < 0 || end <= first) return undefined;
    const body = last?.goesOnWith(client, messages, first, end) ? last : new RequestBody(client);
    const added = messages.slice(first + body.#kept.length, end);
    const sent = [...messages.slice(0, first), ...DIVIDER, ...added, ...DIVIDER, ...messages.slice(end)];
    const chars = sent.reduce((sum, message) => sum + charsOfMessage(message), body.#end);
    if (chars > MAX_CHARS || sent.some(hasMedia)) return undefined;
    body.messages = sent;
    body.#added = { messages: added, callIds: [] };
    return body;
  }

  private goesOnWith(client: Client, messages: Message[], first: number, end: number): boolean {
    const next = first + this.#kept.length;
    const hasKept = client === this.#client && this.#kept.every((kept, place) => kept === messages[first + place]);
    return hasKept && (next === end || (next < end && isSentReply(messages[next] as Message)));
  }

  /** Takes the prompt that was built from `messages`, for the ids that it gave to tool calls. */
  notePrompt(prompt: LanguageModelV4Prompt): void {
    const ids = prompt.flatMap(({ role, content }) =>
      role === 'assistant' ? content.flatMap((part) => (part.type === 'tool-call' ? part.toolCallId : [])) : [],
    );
    const parts = this.#added.messages.flatMap((message) => (message.role === 'assistant' ? message.parts : []));
    this.#added.callIds = ids.slice(0, parts.filter(({ type }) => type === 'tool-call').length);
  }

  /** The whole request, from the SDK's JSON for `messages`. It is valid until the next call. */
  fill(json: string): Buffer {
    const [opening, added, rest] = splitAtDividers(json);
    const [start, keptBytes] = [Buffer.byteLength(opening), this.#end - this.#start];
    const needed = start + keptBytes + Buffer.byteLength(added) + Buffer.byteLength(rest);
    const last = this.#bytes;
    if (needed > last.length)
      this.#bytes = Buffer.allocUnsafe(Math.max(MIN_BUFFER_BYTES, 2 ** Math.ceil(Math.log2(needed))));
    if (this.#bytes !== last || start !== this.#start) last.copy(this.#bytes, start, this.#start, this.#end);
    this.#start = this.#bytes.write(opening);
    this.#end = start + keptBytes + this.#bytes.write(added, start + keptBytes);
    this.#bytes.write(rest, this.#end);

    this.#kept = this.#kept.concat(this.#added.messages);
    for (const id of this.#added.callIds) this.callIds.add(id);
    return this.#bytes.subarray(0, needed);
  }
}
