// Tells a provider's trouble from one request's: if the smallest of requests is answered, the provider is up.
import type { Model } from '@brood/shared';
import { LRUCache } from 'lru-cache';
import { callModel } from './call-model.ts';
import { ModelError } from './model-error.ts';

export const HEALTH_CHECK_PROMPT = 'Reply with OK.';
/** The least that OpenAI takes. */
const MAX_OUTPUT_TOKENS = 16;
const TIMEOUT_MS = 30_000;
/** So many runs in a row do not fail by their own fault, even if the smallest of requests is answered. */
const WIDESPREAD_RUNS = 10;
/** Model ids come from callers, so their number needs a bound. */
const MAX_MODELS = 1024;

export class HealthChecks {
  readonly #underWay = new Map<string, Promise<ModelError | undefined>>();
  /** For each model, the runs whose calls have failed since it last gave a whole reply. */
  readonly #failing = new LRUCache<string, Set<string>>({ max: MAX_MODELS });

  noteReply({ ref }: Model): void {
    this.#failing.delete(ref);
  }

  noteFailure({ ref }: Model, runId: string): { isAlone: boolean; isWidespread: boolean } {
    const runs = this.#failing.get(ref) ?? new Set();
    if (runs.size < WIDESPREAD_RUNS) this.#failing.set(ref, runs.add(runId));
    return { isAlone: runs.size === 1, isWidespread: runs.size >= WIDESPREAD_RUNS };
  }

  /** What is wrong with the provider, if anything. Those who ask while a check is under way share it. */
  check(model: Model): Promise<ModelError | undefined> {
    const checking = this.#underWay.get(model.ref) ?? check(model).finally(() => this.#underWay.delete(model.ref));
    this.#underWay.set(model.ref, checking);
    return checking;
  }
}

async function check(model: Model): Promise<ModelError | undefined> {
  try {
    await callModel({
      model,
      system: '',
      tools: [],
      messages: [{ role: 'user', text: HEALTH_CHECK_PROMPT }],
      maxOutputTokens: MAX_OUTPUT_TOKENS,
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    return undefined;
  } catch (error) {
    // A provider that can say what is wrong with a request is up.
    if (error instanceof ModelError) return error.blamesRequest ? undefined : error;
    const message = `No answer within ${TIMEOUT_MS / 1000} s`;
    return new ModelError({ message, kind: 'unavailable', mayHaveBilled: false });
  }
}
