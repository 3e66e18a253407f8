/** Longer than any text that is looked for, which may lie across two chunks. */
const TAIL_CHARS = 40;
const FINISH_REASON = /"finish_reason":\s*"\w/;
const END_MARK = /data: ?\[DONE\]\s*$/;

const event = (data: object) => `\n\ndata: ${JSON.stringify(data)}\n\n`;
const STOPPED = event({ choices: [{ index: 0, delta: {}, finish_reason: 'stop' }] });
const BROKEN = event({ error: { message: 'no finish reason', type: 'incomplete_stream' } });

/**
 * Some servers end a whole chat completion with `[DONE]` alone. The SDKs drop that mark, so they cannot tell such a
 * stream from one that was cut: most refuse both, and OpenRouter's accepts both if they hold a tool call.
 */
export class ChatStreamEnding {
  #tail = '';
  #hasFinishReason = false;

  add(chunk: string): void {
    if (this.#hasFinishReason) return;
    const text = this.#tail + chunk;
    this.#hasFinishReason = FINISH_REASON.test(text);
    this.#tail = text.slice(-TAIL_CHARS);
  }

  /** An event that says how the stream ended, if none of its own did. */
  get missingEvent(): string | undefined {
    if (this.#hasFinishReason) return undefined;
    return END_MARK.test(this.#tail) ? STOPPED : BROKEN;
  }
}
