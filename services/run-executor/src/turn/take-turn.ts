// A turn from its claim to its last commit, and every way that it can be cut short.
import { endRun, handOver, MAX_TIMER_MS, NO_MODEL_ADVICE, REVOKED, startTurn, treeIdOf } from '@brood/shared';
import type { Claim } from '@brood/store';
import { Equipment, type Executor } from './equipment.ts';
import { Draining, RunFailure } from './failure.ts';
import { AgentLoop } from './loop.ts';
import { countTakeover, isNewSession, openTurn } from './opening.ts';
import type { Turn } from './turn.ts';
import { findMachine, stageAttachments } from './workspace.ts';

function startClock({ run, running, claim }: Turn): NodeJS.Timeout | undefined {
  const { timeoutSeconds } = run.spec;
  const leftMs = timeoutSeconds * 1000 - (running?.turn.spentMs ?? 0);
  if (timeoutSeconds === 0 || leftMs > MAX_TIMER_MS) return undefined;
  const timeOut = () =>
    claim.abort(new RunFailure('timeout', `It ran for ${timeoutSeconds} s, which is its time limit.`, 'timeout'));
  return setTimeout(timeOut, leftMs);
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
    await findMachine(executor, turn.actor, turn.signal),
  );
  if (equipment.models.length === 0) {
    const chosen = run.spec.settings?.model ?? session.settings.model;
    throw new RunFailure('no_model', chosen ? `The model ${chosen} is not available to it.` : NO_MODEL_ADVICE);
  }
  await equipment.loadPrompt();
  return equipment;
}

/** `underWay` holds, while a turn lasts, the function that kills its processes. */
export async function takeTurn(executor: Executor, claim: Claim, underWay: Map<Claim, () => void>): Promise<void> {
  if (claim.lostAt !== undefined) await countTakeover(executor.store, claim);
  const turn = await openTurn(executor.store, claim);
  if (!turn) return;
  const { state, spec } = turn.run;
  const cutShort = state.status === 'running' || (state.status === 'queued' && state.resumes?.cutShort === true);
  const mayHaveChildren = !isNewSession(turn.run);
  if (await executor.store.principals.isRevoked(spec.authority.principal.id)) {
    turn.apply((change, session, run) => endRun(change, session, run, REVOKED, { descendants: 'stop' }));
    return turn.flush();
  }

  if (!turn.running) turn.apply((change, session, run) => startTurn(change, session, run, turn.inbox));

  const clock = startClock(turn);
  let equipment: Equipment | undefined;
  try {
    const { attachmentsId, harness } = turn.session;
    if (attachmentsId) await stageAttachments(executor, attachmentsId);
    if (harness) {
      underWay.set(claim, () => claim.abort(new Draining()));
      await (await import('./harness-loop.ts')).runHarnessLoop(turn, executor, cutShort);
    } else {
      equipment = await equip(executor, turn);
      underWay.set(claim, () => void equipment?.killProcesses());
      await new AgentLoop(turn, equipment, { mayHaveChildren }).run(cutShort);
    }
  } catch (error) {
    const cause = claim.signal.aborted ? claim.signal.reason : error;
    if (!(cause instanceof RunFailure || cause instanceof Draining)) throw cause;
    if (cause instanceof RunFailure) {
      executor.log.info({ runId: turn.run.id, treeId: treeIdOf(turn.run), ...cause.outcome }, 'a run did not finish');
    }
    turn.apply((change, session, run) => {
      if (cause instanceof RunFailure) endRun(change, session, run, cause.outcome);
      else if (run.state.status === 'running') handOver(change, session, run, { cutShort: claim.signal.aborted });
    });
  } finally {
    clearTimeout(clock);
    underWay.delete(claim);
    await equipment?.killProcesses();
  }
  await turn.flush();
}
