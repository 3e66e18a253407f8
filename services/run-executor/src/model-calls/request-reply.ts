// One reply from a model, through retries, fallbacks and waits.

import type { ModelCallReport } from '@brood/service';
import {
  charge,
  chargeLostCall,
  fastModeFor,
  type Model,
  NO_USAGE,
  setStalledCall,
  thinkingFor,
  waitReasonOf,
} from '@brood/shared';
import { ModelError } from '../model/model-error.ts';
import type { ModelReply, ModelRequest } from '../model/types.ts';
import { Draining, RunFailure } from '../turn/early-exits.ts';
import { ReplyStream } from '../turn/reply-stream.ts';
import type { Turn } from '../turn/turn.ts';
import { releaseReservation } from './budget-reservation.ts';
import { handleFailure, isRejection, isUp, noteFailures } from './call-failures.ts';
import { withLatestKey } from './latest-key.ts';
import { isPermitValid, NoPermit, releasePermit, takePermit } from './permits.ts';
import { type Obstacle, waitForProvider } from './provider-wait.ts';
import { callWithMediaFallback, type RenderWith } from './refused-media.ts';

const FAST_AUTO_MS = 60_000;

/** A compaction's reply is not streamed to watchers, and needs no thinking. */
export type PreparedRequest = Omit<ModelRequest, 'model' | 'signal'> & {
  isCompaction?: boolean;
  renderWith?: RenderWith;
};

/** Reserves budget for one attempt on this model, and builds the request. */
export type Prepare = (model: Model, fast: boolean) => Promise<PreparedRequest>;

export type Answer = ModelReply & { model: Model; maxOutputTokens: number };

function isFast(turn: Turn, model: Model, now: number): boolean {
  const mode = fastModeFor(turn.actor, model);
  return mode === 'auto' ? now - (turn.run.progress.startedAt ?? now) < FAST_AUTO_MS : mode === true;
}

async function send(
  turn: Turn,
  model: Model,
  fast: boolean,
  { isCompaction = false, renderWith, ...prepared }: PreparedRequest,
) {
  const { store, run, signal, executor } = turn;
  const { maxOutputTokens } = prepared;
  const stream = isCompaction ? undefined : new ReplyStream(turn, model.ref);
  const thinking = isCompaction ? undefined : thinkingFor(turn.actor, model);
  const [sentAt, startedAt] = [store.now(), performance.now()];
  const report: ModelCallReport = { run, model, maxOutputTokens, isCompaction, durationMs: 0 };
  const onAccepted: ModelRequest['onAccepted'] = (spent) => {
    turn.endCacheWrite?.(true);
    report.firstOutputMs = performance.now() - startedAt;
    executor.callReporter.noteAccepted(model.ref, sentAt, spent);
  };
  try {
    executor.modelCalls.inc();
    executor.callReporter.noteSent(model.ref);
    const request = {
      ...prepared,
      model: withLatestKey(turn, model),
      fast,
      thinking,
      signal,
      onText: stream?.add,
      onHeld: stream?.hold,
      onAccepted,
    };
    const reply = await callWithMediaFallback(turn, request, renderWith);
    report.usage = reply.usage;
    executor.healthChecks.noteReply(model);
    turn.apply((change, _, run) => {
      charge(change, run, reply.usage, model.ref);
      setStalledCall(change, run, undefined);
    });
    return { ...reply, model, maxOutputTokens };
  } catch (error) {
    if (error instanceof ModelError) report.errorKind = error.kind;
    const mayHaveBilled = !(error instanceof ModelError) || error.mayHaveBilled;
    turn.apply((change, _, run) => (mayHaveBilled ? chargeLostCall(change, run) : charge(change, run, NO_USAGE)));
    throw error;
  } finally {
    stream?.flush();
    executor.calls.modelCall({ ...report, durationMs: performance.now() - startedAt });
  }
}

/** With neither an answer nor an obstacle, the model is to be tried again at once. */
async function attempt(turn: Turn, model: Model, prepare: Prepare) {
  const { store } = turn;
  let sentAt = 0;
  try {
    await takePermit(turn, model);
    // A real request could be charged for failing, and could fail for reasons of its own.
    const { phase, cause } = store.providers.throttleOf(model.ref) ?? {};
    if (phase === 'probing' && cause === 'outage' && !(await isUp(turn, model))) return undefined;
    const fast = isFast(turn, model, store.now());
    const request = await prepare(model, fast);
    if (!(await isPermitValid(turn))) return undefined;
    sentAt = store.now();
    return await send(turn, model, fast, request);
  } catch (error) {
    if (error instanceof ModelError) return await handleFailure(turn, model, error, sentAt);
    if (!(error instanceof NoPermit)) throw error;
    const trouble = waitReasonOf(store.providers.throttleOf(model.ref));
    return { model, ...trouble, fallsBack: trouble.cause !== 'busy' };
  } finally {
    turn.endCacheWrite?.(false);
    turn.endCacheWrite = undefined;
    releasePermit(turn);
    // A call that was sent has been charged by now.
    releaseReservation(turn);
  }
}

/** Tries the run's model and then its fallbacks, and waits while none can be called. A wrong request fails at once. */
export async function requestReply(turn: Turn, models: Model[], prepare: Prepare): Promise<Answer> {
  // Processes cannot move to another executor.
  if (!turn.executor.memory.hasRoomFor(turn.claim, turn.context) && !turn.hasLiveProcesses) throw new Draining();
  const finalError = ({ ref }: Model) => turn.run.progress.stalled?.failures?.[ref]?.final;
  // A summary can be asked for in the middle of an attempt, and then uses that attempt's permit.
  const permitted = turn.permit?.model;
  const ordered = permitted ? [...new Set([permitted, ...models])] : models;
  for (;;) {
    const obstacles: Obstacle[] = [];
    for (const model of ordered) {
      let outcome: Answer | Obstacle | undefined;
      try {
        while (!outcome && !finalError(model)) outcome = await attempt(turn, model, prepare);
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
    if (obstacles.length === 0) throw new RunFailure('model_unavailable', ordered.map(finalError).join('; '));
    await waitForProvider(turn, obstacles);
  }
}
