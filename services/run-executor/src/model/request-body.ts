// Serialises the long texts of a conversation once, where the SDK would do so again for each request.
import { randomBytes } from 'node:crypto';
import type { LanguageModelV4Message, LanguageModelV4Prompt } from '@ai-sdk/provider';

/** A shorter text is quicker to serialise than to look up. */
const MIN_TEXT_CHARS = 256;
/** Many turns end after a request or two. */
const MIN_MESSAGES = 5;
/** About a million tokens. A larger request is sent in slices, with no copy kept. */
const MAX_CHARS = 4 * 1024 * 1024;
const MIN_BUFFER_BYTES = 16 * 1024;

/** It never leaves this process, so no text can contain it. */
const MARK = randomBytes(12).toString('hex');
/** The quote shows that the SDK has escaped the text once, as is done here. */
const placeholderFor = (index: number): string => `${MARK}${index}"`;
const END_OF_PLACEHOLDER = '\\"';

/** Replaces each text that every SDK sends as it is. */
function mapTexts(prompt: LanguageModelV4Prompt, map: (text: string) => string): void {
  for (const message of prompt) {
    if (message.role === 'system') {
      message.content = map(message.content);
      continue;
    }
    for (const part of message.content) {
      if (part.type === 'text' || part.type === 'reasoning') part.text = map(part.text);
      else if (part.type === 'tool-result' && part.output.type === 'text') part.output.value = map(part.output.value);
    }
  }
}

/** They can make a request far larger than its texts. */
const hasFiles = ({ role, content }: LanguageModelV4Message): boolean =>
  role !== 'system' &&
  content.some((part) => part.type === 'file' || (part.type === 'tool-result' && part.output.type === 'content'));

/** The bytes of one conversation's latest request. The next is written over it, except for the texts that have not moved. */
export class RequestBody {
  #texts: string[] = [];
  #bytes = Buffer.alloc(0);
  #length = 0;
  readonly #placed: { text: string; start: number; end: number }[] = [];

  /** Puts placeholders in the prompt for its long texts, if that is worth it. `last` is the conversation's last body. */
  static for(prompt: LanguageModelV4Prompt, last: RequestBody | undefined): RequestBody | undefined {
    if (prompt.length < MIN_MESSAGES || prompt.some(hasFiles)) return undefined;
    const texts: string[] = [];
    let chars = 0;
    mapTexts(prompt, (text) => {
      chars += text.length;
      return text;
    });
    if (chars > MAX_CHARS || chars < MIN_BUFFER_BYTES / 2) return undefined;
    mapTexts(prompt, (text) => (text.length < MIN_TEXT_CHARS ? text : placeholderFor(texts.push(text) - 1)));
    const body = last ?? new RequestBody();
    body.#texts = texts;
    return body;
  }

  /** The SDK's JSON, with the texts in place of their placeholders. It is valid until the next call. */
  fill(json: string): Buffer {
    this.#length = 0;
    let [from, place] = [0, 0];
    for (let at = json.indexOf(MARK); at >= 0; at = json.indexOf(MARK, from)) {
      const end = json.indexOf(END_OF_PLACEHOLDER, at);
      const text = this.#texts[Number(json.slice(at + MARK.length, end))];
      if (text === undefined) throw new Error("the provider's SDK has changed a text of the request");
      this.#write(json.slice(from, at));
      this.#place(place++, text);
      from = end + END_OF_PLACEHOLDER.length;
    }
    this.#write(json.slice(from));
    this.#placed.length = place;
    return this.#bytes.subarray(0, this.#length);
  }

  #place(place: number, text: string): void {
    const [earlier, start] = [this.#placed[place], this.#length];
    if (earlier?.start === start && earlier.text === text) {
      this.#length = earlier.end;
      return;
    }
    this.#write(JSON.stringify(text).slice(1, -1));
    this.#placed[place] = { text, start, end: this.#length };
  }

  #write(json: string): void {
    // Most of the time there is room for the worst case, and counting the bytes can be spared.
    const isTight = this.#length + 3 * json.length > this.#bytes.length;
    const needed = isTight ? this.#length + Buffer.byteLength(json) : 0;
    if (needed > this.#bytes.length) {
      const larger = Buffer.allocUnsafe(Math.max(MIN_BUFFER_BYTES, 2 ** Math.ceil(Math.log2(needed))));
      this.#bytes.copy(larger);
      this.#bytes = larger;
    }
    this.#length += this.#bytes.write(json, this.#length);
  }
}
