// One answer from a model, through retries and fallbacks.
import { charge, fastModeFor, forfeit, type Model, NO_USAGE, noteProgress, thinkingFor, treeIdOf } from '@brood/shared';
import { callModel } from '../model/call-model.ts';
import { ModelError } from '../model/model-error.ts';
import type { ModelReply, ModelRequest } from '../model/types.ts';
import { Deltas } from './deltas.ts';
import type { Equipment } from './equipment.ts';
import { RunFailure } from './failure.ts';
import { pause } from './pause.ts';
import { releasePermit } from './reserving.ts';
import type { Turn } from './turn.ts';

const FAST_AUTO_MS = 60_000;
/** How long a run waits for a provider that has asked to be left alone, when it has another to try and when not. */
const PATIENCE_MS = { withFallback: 60_000, alone: 10 * 60_000 };
/** One absurd `Retry-After` must not shut a provider off for good. */
const MAX_COOLDOWN_MS = 3600_000;

export type Question = Omit<ModelRequest, 'model' | 'signal'> & {
  /** Its answer is Brood's own business, not the conversation's. */
  unseen?: boolean;
};

/** Reserves budget for one attempt on this model, and says what to ask. */
export type Prepare = (model: Model, fast: boolean) => Promise<Question>;

export type Answer = ModelReply & { model: Model; maxOutputTokens: number };

function isFast(turn: Turn, model: Model, now: number): boolean {
  const mode = fastModeFor(turn.actor, model);
  return mode === 'auto' ? now - (turn.run.progress.startedAt ?? now) < FAST_AUTO_MS : mode === true;
}

/** Calls the model, unless its provider has asked to be left alone since the attempt began. */
async function attempt(turn: Turn, { executor }: Equipment, model: Model, prepare: Prepare) {
  const { store, modelCalls } = executor;
  const fast = isFast(turn, model, store.now());
  const { unseen, ...question } = await prepare(model, fast);
  if (store.providers.cooldownMs(model.provider) > 0)
    return turn.apply((change, _, run) => charge(change, run, NO_USAGE));
  const deltas = unseen ? undefined : new Deltas(store, turn.run);
  const thinking = unseen ? undefined : thinkingFor(turn.actor, model);
  try {
    modelCalls.inc();
    const reply = await callModel({ ...question, model, fast, thinking, signal: turn.signal, onText: deltas?.add });
    turn.apply((change, _, run) => charge(change, run, reply.usage));
    return { ...reply, model, maxOutputTokens: question.maxOutputTokens };
  } catch (error) {
    const { mayHaveBilled = true, retryAfterMs = 0 } = error instanceof ModelError ? error : {};
    turn.apply((change, _, run) => {
      if (mayHaveBilled) forfeit(change, run);
      else charge(change, run, NO_USAGE);
      if (deltas?.text) noteProgress(change, run, { draft: deltas.text });
    });
    // Before the permit goes back, or the next in line would call at once.
    if (retryAfterMs > 0) await store.providers.coolDown(model.provider, Math.min(retryAfterMs, MAX_COOLDOWN_MS));
    throw error;
  } finally {
    deltas?.flush();
  }
}

/** The conversation no longer fits the model. */
export class ContextOverflow extends RunFailure {}

/** The model's answer, or once its attempts are spent, why it gave none. */
async function askOne(turn: Turn, equipment: Equipment, model: Model, prepare: Prepare): Promise<Answer | string> {
  const { executor, models } = equipment;
  const { attempts, minDelayMs, maxDelayMs } = executor.config.models.retry;
  const hasFallback = models.slice(models.indexOf(model)).some(({ provider }) => provider !== model.provider);
  let [tries, backoffMs, failure] = [0, 0, ''];
  while (tries < attempts) {
    const cooldownMs = executor.store.providers.cooldownMs(model.provider);
    if (cooldownMs > (hasFallback ? PATIENCE_MS.withFallback : PATIENCE_MS.alone)) {
      return `${failure || model.ref} (its provider asks not to be called for ${Math.ceil(cooldownMs / 1000)} s)`;
    }
    if (cooldownMs > 0 || backoffMs > 0) {
      await turn.flush();
      await pause(turn, executor, Math.max(cooldownMs, backoffMs));
      backoffMs = 0;
      continue;
    }
    try {
      const answer = await attempt(turn, equipment, model, prepare).finally(() => releasePermit(turn));
      if (answer) return answer;
    } catch (error) {
      if (!(error instanceof ModelError)) throw error;
      failure = `${model.ref}: ${error.message}`;
      if (error.kind === 'context-overflow') throw new ContextOverflow('context_overflow', failure);
      if (['permanent', 'key', 'quota'].includes(error.kind)) throw new RunFailure('model_error', failure);
      backoffMs = Math.min(minDelayMs * 2 ** tries++, maxDelayMs) * (0.5 + Math.random() / 2);
      executor.log.warn(
        { runId: turn.run.id, treeId: treeIdOf(turn.run), model: model.ref, tries },
        `a model call failed: ${error.message}`,
      );
    }
  }
  return failure;
}

/** Retries what may pass, then tries each fallback in the same way. Any other error fails the run at once. */
export async function ask(turn: Turn, equipment: Equipment, prepare: Prepare): Promise<Answer> {
  // A summary can be asked for in the middle of an attempt, whose permit may be another provider's.
  releasePermit(turn);
  const failures: string[] = [];
  for (const model of equipment.models) {
    const answer = await askOne(turn, equipment, model, prepare);
    if (typeof answer !== 'string') return answer;
    failures.push(answer);
  }
  throw new RunFailure('model_unavailable', failures.join('; '));
}
