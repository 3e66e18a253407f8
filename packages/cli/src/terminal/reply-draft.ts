import type { TreeEvent } from '@brood/client';

/** What a model answers to say nothing. It is repeated here, since a client command does not load the shared package. */
const SILENT_REPLY = 'NO_REPLY';

export const isSilence = (text: string): boolean => text.trim() === '' || text.trim() === SILENT_REPLY;

/** The reply that a session's model is writing. A call that is made again starts it again. */
export class ReplyDraft {
  readonly #sessionKey: string;
  #runId: string | undefined;
  /** Where in the reply the text begins. One who joins late may have missed its start. */
  #offset = 0;
  #text = '';
  /** The run that last stopped running. Its executor may still send text that it had streamed before it knew. */
  #stoppedId: string | undefined;

  constructor(sessionKey: string) {
    this.#sessionKey = sessionKey;
  }

  /** Not yet made printable. */
  get text(): string {
    if (SILENT_REPLY.startsWith(this.#text.trim())) return '';
    return this.#offset > 0 ? `…${this.#text}` : this.#text;
  }

  apply(event: TreeEvent): void {
    if (event.sessionKey !== this.#sessionKey) return;
    if (event.type === 'delta' && event.runId !== this.#stoppedId) this.#add(event.runId, event.offset, event.text);
    const isStored = event.type === 'message' && event.message.role === 'assistant';
    const isOver = event.type === 'run' && event.run.status !== 'running';
    if (isOver && event.runId === this.#runId) this.#stoppedId = event.runId;
    else if (event.type === 'run' && !isOver && event.runId === this.#stoppedId) this.#stoppedId = undefined;
    if (event.runId === this.#runId && (isStored || isOver)) this.clear();
  }

  #add(runId: string, offset: number, text: string): void {
    const kept = offset - this.#offset;
    if (runId === this.#runId && kept >= 0 && kept <= this.#text.length) this.#text = this.#text.slice(0, kept) + text;
    else [this.#runId, this.#offset, this.#text] = [runId, offset, text];
  }

  clear(): void {
    [this.#runId, this.#offset, this.#text] = [undefined, 0, ''];
  }
}
