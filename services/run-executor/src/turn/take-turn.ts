// A turn from its claim to its last commit, and every way that it can be cut short.
import {
  clockAt,
  endRun,
  handOver,
  keepStreamedText,
  MAX_TIMER_MS,
  NO_MODEL_ADVICE,
  REVOKED,
  startTurn,
  treeIdOf,
} from '@brood/shared';
import type { Claim, Store } from '@brood/store';
import { Equipment, type Executor } from './equipment.ts';
import { Draining, Parked, RunFailure } from './failure.ts';
import { AgentLoop } from './loop.ts';
import { countTakeover, openTurn } from './opening.ts';
import type { Turn } from './turn.ts';
import { findMachine, stageAttachments } from './workspace.ts';

/** Returns the function that stops the clock. */
function startClock(turn: Turn, store: Store): () => void {
  const { timeoutSeconds } = turn.run.spec;
  let timer: NodeJS.Timeout | undefined;
  const leftMs = () => (turn.running ? timeoutSeconds * 1000 - clockAt(turn.running, store.now()).spentMs : 0);
  const wind = () => {
    timer = setTimeout(check, Math.min(leftMs(), MAX_TIMER_MS));
  };
  // Waits may have put the limit off.
  const check = () => {
    if (leftMs() > 0) return wind();
    const error = `It ran for ${timeoutSeconds} s, which is its time limit.`;
    turn.claim.abort(new RunFailure('timeout', error, 'timeout'));
  };
  if (timeoutSeconds > 0) wind();
  return () => clearTimeout(timer);
}

async function equip(executor: Executor, turn: Turn): Promise<Equipment> {
  const { session, run } = turn;
  if (!executor.config.agents.has(session.agentId)) {
    throw new RunFailure('unknown_agent', `The agent "${session.agentId}" is no longer configured.`);
  }
  const equipment = new Equipment(
    executor,
    turn,
    await executor.catalogue.additions(),
    await findMachine(executor, turn),
  );
  if (equipment.models.length === 0) {
    const chosen = run.spec.settings?.model ?? session.settings.model;
    throw new RunFailure('no_model', chosen ? `The model ${chosen} is not available to it.` : NO_MODEL_ADVICE);
  }
  await equipment.loadPrompt();
  return equipment;
}

async function endIfRevoked({ principals }: Store, turn: Turn): Promise<boolean> {
  const isRevoked = await principals.isRevoked(turn.run.spec.authority.principal.id);
  if (isRevoked) turn.apply((change, session, run) => endRun(change, session, run, REVOKED, { descendants: 'stop' }));
  return isRevoked;
}

/** For each claim whose turn is under way, the function that kills its processes. */
export type UnderWay = Map<Claim, () => void>;

/** Leaves its last steps to be flushed. */
async function runTurn(executor: Executor, turn: Turn, underWay: UnderWay): Promise<void> {
  const { claim } = turn;
  executor.turns.inc();
  const { state } = turn.run;
  const cutShort = state.status === 'running' || (state.status === 'queued' && state.resumes?.cutShort === true);
  if (!turn.running) turn.apply((change, session, run) => startTurn(change, session, run, turn.mailbox.inbox));
  const stopClock = startClock(turn, executor.store);
  let equipment: Equipment | undefined;
  try {
    const { attachmentsId, harness } = turn.session;
    if (attachmentsId) await stageAttachments(executor, attachmentsId);
    if (harness) {
      underWay.set(claim, () => claim.abort(new Draining()));
      await (await import('./harness-loop.ts')).runHarnessLoop(turn, executor, cutShort);
    } else {
      equipment = await equip(executor, turn);
      underWay.set(claim, () => void equipment?.machine.killCommands());
      await new AgentLoop(turn, equipment).run();
    }
  } catch (error) {
    const cause = claim.signal.aborted ? claim.signal.reason : error;
    if (!(cause instanceof RunFailure || cause instanceof Draining || cause instanceof Parked)) throw cause;
    if (cause instanceof RunFailure) {
      executor.log.info({ runId: turn.run.id, treeId: treeIdOf(turn.run), ...cause.outcome }, 'a run did not finish');
    } else if (cause instanceof Draining && equipment && turn.running) {
      await equipment.machine.killCommands();
      turn.apply(equipment.machine.record());
    }
    turn.apply((change, session, run) => {
      keepStreamedText(change, run, claim.streamed?.());
      if (cause instanceof RunFailure) endRun(change, session, run, cause.outcome);
      else if (cause instanceof Parked) cause.step(change, session, run);
      else if (run.state.status === 'running') handOver(change, session, run, { cutShort: claim.signal.aborted });
    });
  } finally {
    stopClock();
    underWay.delete(claim);
    await equipment?.machine.killCommands();
  }
}

/** It has yielded for results that were there already. */
const staysOn = ({ run: { state } }: Turn): boolean => state.status === 'queued' && state.after?.for === 'results';

export async function takeTurn(executor: Executor, claim: Claim, underWay: UnderWay): Promise<void> {
  const { store } = executor;
  if (claim.lostAt !== undefined) await countTakeover(store, claim);
  const turn = await openTurn(store, claim);
  if (!turn) return;
  while (!(await endIfRevoked(store, turn))) {
    await runTurn(executor, turn, underWay);
    if (!staysOn(turn)) break;
    turn.childIds = await store.indexes.childIds(turn.session.key, store.now(), turn.mailbox.inbox.length);
  }
  await turn.flush();
}
