// A reply is durable only once it is whole. Whoever is about to stop a run asks its executor for the text so far.
import { type Change, inChunks, keepStreamedText, type Run, type StreamedText } from '@brood/shared';
import type { Claim } from './claim.ts';
import type { StoreContext } from './context.ts';
import { globalKeys } from './keys.ts';
import type { Notice } from './signals.ts';

/** The longest that a dead or frozen executor holds a stop up. */
const ANSWER_TIMEOUT_MS = 750;
/** Keeps an answer well below the size at which Redis drops a subscriber, 32 MB by default. */
const RUNS_PER_QUESTION = 100;

type Question = Extract<Notice, { type: 'askText' }>;
type Texts = Extract<Notice, { type: 'text' }>['texts'];

export class StreamedTexts {
  readonly #context: StoreContext;
  readonly #asked = new Map<number, (texts: Texts) => void>();
  /** Executors that have left a question unanswered. They are not waited for until they answer one. */
  readonly #silent = new Set<string>();
  #questions = 0;

  constructor(context: StoreContext) {
    this.#context = context;
    context.signals.on('text', ({ id, from, texts }) => {
      this.#silent.delete(from);
      this.#asked.get(id)?.(texts);
    });
  }

  /** Answers for the turns that this process is running, which are keyed by `token member`. */
  serve(claims: ReadonlyMap<string, Claim>): void {
    const { signals, processId: from } = this.#context;
    signals.on('askText', async ({ id, from: requester, held }) => {
      await Promise.all(held.map(({ runId, token }) => claims.get(`${token} ${runId}`)?.releaseText?.()));
      const texts = held.flatMap(({ runId, token }): Texts => {
        const streamed = claims.get(`${token} ${runId}`)?.streamed?.();
        return streamed ? [[runId, streamed]] : [];
      });
      signals.tell(requester, { type: 'text', id, from, texts });
    });
  }

  /** By run id, what the models of these runs have streamed, as far as their executors say in time. */
  async of(runs: Run[]): Promise<Map<string, StreamedText>> {
    const found = new Map<string, StreamedText>();
    const ids = runs.filter(({ state }) => state.status === 'running').map(({ id }) => id);
    if (ids.length === 0) return found;
    const tokens = await this.#context.read<(string | null)[]>('HMGET', globalKeys.held('run-executor'), ...ids);
    const held = ids.flatMap((runId, place) => (tokens[place] ? { runId, token: tokens[place] } : []));
    const byExecutor = Map.groupBy(held, ({ token }) => token.slice(0, token.indexOf(':')));
    await Promise.all(
      byExecutor.entries().map(async ([executor, own]) => {
        for (const some of inChunks(own, RUNS_PER_QUESTION)) {
          const texts = await this.#ask(executor, some);
          for (const [runId, streamed] of texts) found.set(runId, streamed);
        }
      }),
    );
    return found;
  }

  /** Makes that text the draft of each of these runs, which the change is about to end. */
  async keep(change: Change, runs: Run[]): Promise<void> {
    const streamed = await this.of(runs);
    for (const run of runs) keepStreamedText(change, run, streamed.get(run.id));
  }

  async #ask(executor: string, held: Question['held']): Promise<Texts> {
    const id = ++this.#questions;
    const { promise, resolve } = Promise.withResolvers<Texts>();
    if (this.#silent.has(executor)) resolve([]);
    const timer = setTimeout(() => {
      this.#silent.add(executor);
      resolve([]);
    }, ANSWER_TIMEOUT_MS);
    this.#asked.set(id, resolve);
    this.#context.signals.tell(executor, { type: 'askText', id, from: this.#context.processId, held });
    const texts = await promise;
    clearTimeout(timer);
    this.#asked.delete(id);
    return texts;
  }
}
