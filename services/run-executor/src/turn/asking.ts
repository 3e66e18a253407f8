// One answer from a model, through retries, fallbacks and waits.
import {
  charge,
  fastModeFor,
  forfeit,
  type Model,
  NO_USAGE,
  noteStalledCall,
  thinkingFor,
  troubleOf,
} from '@brood/shared';
import { ModelError } from '../model/model-error.ts';
import type { SpentLimit } from '../model/rate-limits.ts';
import type { ModelReply, ModelRequest } from '../model/types.ts';
import { handleFailure, isRejection, isUp, noteFailures } from './call-failures.ts';
import { Deltas } from './deltas.ts';
import type { Equipment, Executor } from './equipment.ts';
import { Draining, RunFailure } from './failure.ts';
import { observedModelCall } from './observed-calls.ts';
import { isPermitValid, NoPermit, permittedModel, releasePermit, takePermit } from './permits.ts';
import { type Obstacle, waitForProvider } from './provider-wait.ts';
import type { Turn } from './turn.ts';

export { ContextOverflow } from './call-failures.ts';

const FAST_AUTO_MS = 60_000;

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

async function send(turn: Turn, executor: Executor, model: Model, fast: boolean, asked: Question): Promise<Answer> {
  const { store, modelCalls, healthChecks } = executor;
  const { throttles } = store.providers;
  const { unseen, ...question } = asked;
  const deltas = unseen ? undefined : new Deltas(store, turn.run, turn.claim, model.ref);
  const thinking = unseen ? undefined : thinkingFor(turn.actor, model);
  const sentAt = store.now();
  const onAccepted = (spent: SpentLimit | undefined) => throttles.noteAccepted(model.ref, sentAt, spent);
  try {
    modelCalls.inc();
    throttles.noteSent(model.ref);
    const { signal } = turn;
    const request = { ...question, model, fast, thinking, signal, onText: deltas?.add, onAccepted };
    const reply = await observedModelCall(executor.calls, { run: turn.run, isCompaction: unseen === true }, request);
    healthChecks.noteReply(model);
    turn.apply((change, _, run) => {
      charge(change, run, reply.usage);
      noteStalledCall(change, run, undefined);
    });
    return { ...reply, model, maxOutputTokens: question.maxOutputTokens };
  } catch (error) {
    const mayHaveBilled = !(error instanceof ModelError) || error.mayHaveBilled;
    turn.apply((change, _, run) => (mayHaveBilled ? forfeit(change, run) : charge(change, run, NO_USAGE)));
    throw error;
  } finally {
    deltas?.flush();
  }
}

/** With neither an answer nor an obstacle, the model is to be tried again at once. */
async function attempt(turn: Turn, executor: Executor, model: Model, prepare: Prepare) {
  const { store } = executor;
  const { throttles } = store.providers;
  let sentAt = 0;
  try {
    await takePermit(turn, executor, model);
    // A real request could be charged for failing, and could fail for reasons of its own.
    const { phase, cause } = throttles.of(model.ref) ?? {};
    if (phase === 'probing' && cause === 'outage' && !(await isUp(turn, executor, model))) return undefined;
    const fast = isFast(turn, model, store.now());
    const question = await prepare(model, fast);
    if (!(await isPermitValid(turn, executor)))
      return void turn.apply((change, _, run) => charge(change, run, NO_USAGE));
    sentAt = store.now();
    return await send(turn, executor, model, fast, question);
  } catch (error) {
    if (error instanceof ModelError) return await handleFailure(turn, executor, model, error, sentAt);
    if (!(error instanceof NoPermit)) throw error;
    const trouble = troubleOf(throttles.of(model.ref));
    return { model, ...trouble, fallsBack: trouble.cause !== 'busy' };
  } finally {
    releasePermit(turn);
  }
}

/** Tries the run's model and then its fallbacks, and waits while none can be called. A wrong request fails at once. */
export async function ask(turn: Turn, equipment: Equipment, prepare: Prepare): Promise<Answer> {
  // Processes cannot move to another executor.
  if (!equipment.executor.memory.hasRoomFor(turn.claim, turn.context) && !turn.hasLiveProcesses) throw new Draining();
  const finalError = ({ ref }: Model) => turn.run.progress.stalled?.failures?.[ref]?.final;
  // A summary can be asked for in the middle of an attempt, and then uses that attempt's permit.
  const permitted = permittedModel(turn);
  const models = permitted ? [...new Set([permitted, ...equipment.models])] : equipment.models;
  for (;;) {
    const obstacles: Obstacle[] = [];
    for (const model of models) {
      let outcome: Answer | Obstacle | undefined;
      try {
        while (!outcome && !finalError(model)) outcome = await attempt(turn, equipment.executor, model, prepare);
      } catch (error) {
        // A fallback that cannot take the request must not fail a run whose own model will be back.
        if (obstacles.length === 0 || !isRejection(error)) throw error;
        noteFailures(turn, model, { final: error.message });
      }
      if (!outcome) continue;
      if ('parts' in outcome) return outcome;
      obstacles.push(outcome);
      if (!outcome.fallsBack) break;
    }
    if (obstacles.length === 0) throw new RunFailure('model_unavailable', models.map(finalError).join('; '));
    await waitForProvider(turn, equipment, obstacles);
  }
}
