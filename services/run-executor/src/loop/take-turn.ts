// A turn from its claim to its last commit, and every way that it can be cut short.
import {
  endRun,
  HistoryUnavailable,
  handOver,
  keepStreamedText,
  MAX_TIMER_MS,
  NO_MODEL_ADVICE,
  REVOKED,
  startTurn,
  treeIdOf,
  turnStateAt,
  usableModels,
  waitForHistory,
} from '@brood/shared';
import type { Claim } from '@brood/store';
import type { InstructionFiles } from '../context/instruction-files.ts';
import type { AddedTools } from '../tools/added-tools.ts';
import type { TurnTools } from '../tools/call.ts';
import { TurnMachine } from '../tools/machine/turn-machine.ts';
import { toolboxFor } from '../tools/toolbox.ts';
import { Draining, Parked, RunFailure } from '../turn/early-exits.ts';
import type { Executor } from '../turn/executor.ts';
import { countTakeover, loadTurn } from '../turn/load-turn.ts';
import type { Turn } from '../turn/turn.ts';
import { AgentLoop } from './agent-loop.ts';
import { stageAttachments } from './attachments.ts';
import { findMachine } from './find-machine.ts';

export interface TurnRunner extends Executor {
  instructionFiles: InstructionFiles;
  addedTools: AddedTools;
  /** For each turn in flight, the function that kills its processes. */
  killers: Map<Claim, () => void>;
}

/** Returns the function that stops the clock. */
function startClock(turn: Turn): () => void {
  const { timeoutSeconds } = turn.run.spec;
  let timer: NodeJS.Timeout | undefined;
  const leftMs = () =>
    turn.running
      ? timeoutSeconds * 1000 + turn.undiscountedMs - turnStateAt(turn.running, turn.store.now()).spentMs
      : 0;
  const schedule = () => {
    timer = setTimeout(check, Math.min(leftMs(), MAX_TIMER_MS));
  };
  // Waits may have extended the limit.
  const check = () => {
    if (leftMs() > 0) return schedule();
    const error = `It ran for ${timeoutSeconds} s, which is its time limit.`;
    turn.claim.abort(new RunFailure('timeout', error, 'timeout'));
  };
  if (timeoutSeconds > 0) schedule();
  return () => clearTimeout(timer);
}

async function toolsFor(turn: Turn, addedTools: AddedTools): Promise<TurnTools> {
  const { session, run } = turn;
  if (!turn.executor.config.agents.has(session.agentId))
    throw new RunFailure('unknown_agent', `The agent "${session.agentId}" is no longer configured.`);
  const models = usableModels(turn.actor);
  if (models.length === 0) {
    const chosen = run.spec.settings?.model ?? session.settings.model;
    throw new RunFailure('no_model', chosen ? `The model ${chosen} is not available to it.` : NO_MODEL_ADVICE);
  }
  const [additions, machine] = [await addedTools.additions(), new TurnMachine(await findMachine(turn))];
  return { models, machine, toolbox: toolboxFor(turn.actor, additions, turn.context) };
}

async function endIfRevoked(turn: Turn): Promise<boolean> {
  const isRevoked = await turn.store.principals.isRevoked(turn.run.spec.authority.principal.id);
  if (isRevoked) turn.apply((change, session, run) => endRun(change, session, run, REVOKED, { descendants: 'stop' }));
  return isRevoked;
}

/** Leaves its last steps to be flushed. */
async function runTurn(executor: TurnRunner, turn: Turn): Promise<void> {
  const { claim } = turn;
  executor.turns.inc();
  const { state } = turn.run;
  const cutShort = state.status === 'running' || (state.status === 'queued' && state.resumes?.cutShort === true);
  if (!turn.running) turn.apply((change, session, run) => startTurn(change, session, run, turn.mailbox.inbox));
  const stopClock = startClock(turn);
  let tools: TurnTools | undefined;
  try {
    await stageAttachments(executor, turn.session);
    if (turn.session.harness) {
      executor.killers.set(claim, () => claim.abort(new Draining()));
      await (await import('./harness-loop.ts')).runHarnessLoop(turn, cutShort);
    } else {
      tools = await toolsFor(turn, executor.addedTools);
      executor.killers.set(claim, () => void tools?.machine.killCommands());
      await new AgentLoop(
        turn,
        tools,
        await executor.instructionFiles.of(turn.actor, tools.toolbox.names.has('read')),
      ).run();
    }
  } catch (error) {
    const thrown = error instanceof HistoryUnavailable ? new Parked(waitForHistory) : error;
    const cause = claim.signal.aborted ? claim.signal.reason : thrown;
    if (!(cause instanceof RunFailure || cause instanceof Draining || cause instanceof Parked)) throw cause;
    if (cause instanceof RunFailure) {
      executor.log.info({ runId: turn.run.id, treeId: treeIdOf(turn.run), ...cause.outcome }, 'a run did not finish');
    } else if (cause instanceof Draining && tools && turn.running) {
      await tools.machine.killCommands();
      turn.apply(tools.machine.record());
    }
    turn.apply((change, session, run) => {
      keepStreamedText(change, run, claim.streamed?.());
      if (cause instanceof RunFailure) endRun(change, session, run, cause.outcome);
      else if (cause instanceof Parked) cause.step(change, session, run);
      else if (run.state.status === 'running') handOver(change, session, run, { cutShort: claim.signal.aborted });
    });
  } finally {
    stopClock();
    executor.killers.delete(claim);
    await tools?.machine.killCommands();
  }
}

/** It has yielded for results that were there already. */
const continuesInPlace = ({ run: { state } }: Turn): boolean =>
  state.status === 'queued' && state.after?.for === 'results';

export async function takeTurn(executor: TurnRunner, claim: Claim): Promise<void> {
  const { store } = executor;
  if (claim.lostAt !== undefined) await countTakeover(executor, claim);
  const turn = await loadTurn(executor, claim);
  if (!turn) return;
  while (!(await endIfRevoked(turn))) {
    await runTurn(executor, turn);
    if (!continuesInPlace(turn)) break;
    turn.childIds = await store.indexes.childIds(turn.session.key, store.now(), turn.mailbox.inbox.length);
  }
  await turn.flush();
}
