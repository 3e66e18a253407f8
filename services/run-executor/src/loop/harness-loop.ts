// The turn of a child that runs in an external harness: one prompt after another, each a step.
import {
  charge,
  concludeTurn,
  DAY_MS,
  type Entry,
  endRun,
  finishStep,
  HARNESS_UNDER_CAP,
  type Harness,
  harnessModel,
  harnessSessionKey,
  keepStreamedText,
  messageOf,
  NO_USAGE,
  relayProgress,
  updateProgress,
} from '@brood/shared';
import { type HarnessResult, type HarnessUpdate, runHarness } from '../acp/index.ts';
import { userText } from '../context/messages.ts';
import { periodAccountOf } from '../model-calls/budget-reservation.ts';
import { askForHarness } from '../tools/approvals/ask-for-harness.ts';
import { ensureCheckpoint } from '../turn/checkpoint.ts';
import { Draining, RunFailure } from '../turn/early-exits.ts';
import { ReplyStream } from '../turn/reply-stream.ts';
import type { Turn } from '../turn/turn.ts';

const RESUMABLE_MS = 90 * DAY_MS;
/** The first progress message to the requester comes this soon, so that it knows the harness is at work. */
const FIRST_RELAY_MS = 2500;
const RELAYED_CHARS = 500;
const MAX_ACTIVITY_LINES = 200;

const resumeAdvice = (id: string | undefined): string =>
  id ? ` To go on from where it was, spawn it again with resumeSessionId ${JSON.stringify(id)}.` : '';

const cutOff = ({ run }: Turn): RunFailure =>
  new RunFailure(
    'harness_interrupted',
    `Its executor stopped, and the harness with it.${resumeAdvice(run.progress.harnessSessionId)}`,
  );

/** What this run has been told from this position in its context on. A harness knows itself when it was stopped. */
function promptOf({ context, run }: Turn, from: number): string {
  const told = (entry: Entry) =>
    entry.role === 'user' && entry.kind !== 'stop' && entry.runId === run.id ? [userText(entry)] : [];
  return context.slice(from).flatMap(told).join('\n\n');
}

/** Tells the requester, now and then, the last thing that the harness did. Returns the function that stops it. */
function startRelay({ run, claim, executor }: Turn, said: ReplyStream): () => void {
  const { store, config, log } = executor;
  if (!run.spec.streamsToParent) return () => {};
  const everyMs = config.acp.streamIntervalSeconds * 1000;
  let told = 0;
  const relay = () => {
    const { text } = said;
    timer = setTimeout(relay, text === '' ? Math.min(FIRST_RELAY_MS, everyMs) : everyMs);
    const news = text
      .slice(Math.max(told, text.length - RELAYED_CHARS))
      .trim()
      .toWellFormed();
    told = text.length;
    if (news)
      store
        .transact(async (change) => relayProgress(change, run, news), claim)
        .catch((err) => log.debug({ err }, 'progress was not relayed'));
  };
  let timer = setTimeout(relay, Math.min(FIRST_RELAY_MS, everyMs));
  return () => clearTimeout(timer);
}

async function prompt(turn: Turn, harness: Harness, text: string, activity: string[]): Promise<HarnessResult> {
  const { store, session, signal } = turn;
  const cwd = session.place?.cwd ?? turn.actor.agent.workspace;
  const stream = new ReplyStream(turn, harnessModel(harness));
  const onUpdate = (update: HarnessUpdate) => {
    if (update.type === 'tool' && activity.length < MAX_ACTIVITY_LINES) activity.push(update.line);
    stream.add(update.type === 'text' ? update.delta : `\n\n${update.line}\n\n`);
  };
  // Committed before the prompt is sent, so a run without it has done nothing, and one with it can be resumed.
  const onSession = async (sessionId: string) => {
    const once = {
      key: harnessSessionKey(session.ancestors.at(-1) ?? session.principalId, harness.id, sessionId),
      keepMs: RESUMABLE_MS,
    };
    await store.transact(async (change) => {
      // Recording it again does no harm, so the history database is not asked.
      if (!(await store.records.answer({ ...once, staysInRedis: true })))
        change.add({ type: 'answer', once, value: { cwd } });
    });
    turn.apply((change, session, run) => {
      change.saveSession(session, { harness: { sessionId } });
      updateProgress(change, run, { harnessSessionId: sessionId });
    });
    await turn.flush();
  };

  const stopRelay = startRelay(turn, stream);
  try {
    const { model, thinking } = session.settings;
    const resumeSessionId = session.harness?.sessionId;
    await ensureCheckpoint(turn);
    return await runHarness({
      harness,
      cwd,
      prompt: text,
      resumeSessionId,
      model,
      thinking,
      signal,
      onSession,
      onUpdate,
      askPerson: session.attended && ((call, gone) => askForHarness(turn, { harness, cwd }, call, gone)),
    });
  } catch (error) {
    turn.apply((change, _, run) => keepStreamedText(change, run, turn.claim.streamed?.()));
    // The next executor could not tell this from an interruption by a message, after which a run goes on.
    if (signal.reason instanceof Draining && turn.run.progress.harnessSessionId)
      turn.apply((change, session, run) => endRun(change, session, run, cutOff(turn).outcome));
    signal.throwIfAborted();
    throw new RunFailure('harness_failed', `${messageOf(error)}${resumeAdvice(turn.run.progress.harnessSessionId)}`);
  } finally {
    stopRelay();
    stream.flush();
  }
}

/** `cutShort`: an executor was lost, or told to stop, while it may have been in a prompt. */
export async function runHarnessLoop(turn: Turn, cutShort: boolean): Promise<void> {
  const harness = turn.executor.config.harnesses.get(turn.session.agentId)?.harness;
  if (!harness) throw new RunFailure('acp_not_allowed', `The harness "${turn.session.agentId}" is no longer allowed.`);
  const { harnessSessionId } = turn.run.progress;
  const interrupted = turn.claim.lostAt === undefined && turn.mailbox.inbox.length > 0;
  // What a harness has done cannot be told from outside, so its prompt is never sent twice.
  if (cutShort && harnessSessionId && !interrupted) throw cutOff(turn);
  while (turn.running) {
    if (turn.executor.draining.aborted) throw new Draining();
    if (await periodAccountOf(turn)) throw new RunFailure('acp_budget', HARNESS_UNDER_CAP);
    const unsent = turn.run.progress.harnessSessionId ? turn.context.length : 0;
    if (turn.mailboxIsStale) await turn.loadMail();
    turn.receiveMail(0);
    await turn.flush();

    const activity: string[] = [];
    const result = await prompt(turn, harness, promptOf(turn, unsent), activity);
    const { text, stopReason, usage = NO_USAGE, warnings } = result;
    const answer = [text, ...warnings.map((warning) => `[${warning}]`)].filter(Boolean).join('\n');
    if (activity.length > 0) turn.append({ role: 'user', kind: 'notice', text: activity.join('\n'), from: harness.id });
    turn.append({ role: 'assistant', model: harnessModel(harness), usage, parts: [{ type: 'text', text: answer }] });
    turn.apply((change, _, run) => {
      charge(change, run, usage, harnessModel(harness));
      updateProgress(change, run, { draft: answer || undefined });
      finishStep(change, run, { modelCalls: 1 });
    });
    if (stopReason !== 'end_turn') {
      throw new RunFailure(
        'harness_stopped',
        `The harness stopped early: ${stopReason}.${resumeAdvice(turn.run.progress.harnessSessionId)}`,
      );
    }
    turn.apply((change, session, run) => concludeTurn(change, session, run, turn.mailbox, answer));
    await turn.flush();
  }
}
