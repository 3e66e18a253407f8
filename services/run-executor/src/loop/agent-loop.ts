import {
  contextTokens,
  estimateTokens,
  type Model,
  outstandingResults,
  planMedia,
  reportLostCommands,
  roomForResults,
  systemPrompt,
} from '@brood/shared';
import { statusTexts, updateStatus } from '../context/child-status.ts';
import { compact } from '../context/compaction.ts';
import { updateEnvironment } from '../context/environment.ts';
import type { Files } from '../context/instruction-files.ts';
import { messagesFor } from '../context/media.ts';
import { MessageList } from '../context/messages.ts';
import { pinFiles } from '../context/pinned-files.ts';
import { reserveCall } from '../model-calls/budget-reservation.ts';
import { ContextOverflow } from '../model-calls/call-failures.ts';
import { awaitSharedPrefix, cacheHints } from '../model-calls/prompt-cache.ts';
import type { RenderWith } from '../model-calls/refused-media.ts';
import { type Answer, type PreparedRequest, requestReply } from '../model-calls/request-reply.ts';
import type { TurnTools } from '../tools/call.ts';
import { runToolCalls } from '../tools/run-calls.ts';
import { offerTo } from '../tools/tool-limit.ts';
import { toolboxFor } from '../tools/toolbox.ts';
import { Draining, RunFailure } from '../turn/early-exits.ts';
import type { Turn } from '../turn/turn.ts';
import { failIfCheckCannotRun } from './check.ts';
import { finishTurn, recordReply } from './record-reply.ts';
import { checkForRepeats } from './repeated-calls.ts';

/** Each time that the provider calls a request too long, the context is at least halved. */
const MAX_OVERFLOWS = 4;
const MIN_OUTPUT_TOKENS = 256;

/** Some servers refuse a request whose input and output limit together pass the window. */
function outputRoom({ contextWindow, maxTokens }: Model, inputTokens: number): number {
  const room = contextWindow - inputTokens;
  return room > 0 ? Math.min(maxTokens, Math.max(room, MIN_OUTPUT_TOKENS)) : maxTokens;
}

export class AgentLoop {
  readonly #turn: Turn;
  readonly #tools: TurnTools;
  readonly #files: Files;
  readonly #messages = new MessageList();
  /** Absent until it is built, and after a compaction. */
  #system: string | undefined;
  #statusIsStale: boolean;
  /** The model of the last request, and the output limit that it would have had with budget to spare. */
  #lastRequest: { model: Model; maxOutputTokens: number } | undefined;

  constructor(turn: Turn, tools: TurnTools, files: Files) {
    this.#turn = turn;
    this.#tools = tools;
    this.#files = files;
    this.#statusIsStale = turn.childIds !== undefined;
  }

  /** Takes steps until the run ends or waits. */
  async run(): Promise<void> {
    const turn = this.#turn;
    failIfCheckCannotRun(turn, this.#tools);
    if (turn.running?.turn.checking) await finishTurn(turn, this.#tools, turn.run.progress.draft ?? '');
    await runToolCalls(turn, this.#tools);
    while (turn.running) {
      turn.signal.throwIfAborted();
      if (turn.executor.draining.aborted && !turn.hasLiveProcesses) throw new Draining();
      const { maxModelCallsPerTurn: max } = turn.actor.agent;
      if (turn.running.turn.modelCalls >= max) {
        const error = `It made ${max} model calls in one turn, the limit of maxModelCallsPerTurn.`;
        throw new RunFailure('max_model_calls', error);
      }
      checkForRepeats(turn);
      const answer = await this.#callModel();
      const isShortOfBudget = answer.maxOutputTokens < (this.#lastRequest?.maxOutputTokens ?? 0);
      await recordReply(turn, this.#tools, answer, isShortOfBudget);
      await runToolCalls(turn, this.#tools);
    }
  }

  async #callModel(): Promise<Answer> {
    for (let overflows = 1; ; overflows++) {
      try {
        return await requestReply(this.#turn, this.#tools.models, (model, fast) => this.#prepare(model, fast));
      } catch (error) {
        const model = error instanceof ContextOverflow && overflows <= MAX_OVERFLOWS && this.#lastRequest?.model;
        if (!model || !(await this.#compact(model, overflows))) throw error;
      }
    }
  }

  /** Takes in mail, makes room and reserves budget, in one commit unless that commit finds more mail. */
  async #prepare(model: Model, fast: boolean): Promise<PreparedRequest> {
    const turn = this.#turn;
    const fixedText = () => [this.#system, ...this.#tools.toolbox.names].join('\n');
    const round = async () => {
      this.#lastRequest = undefined;
      await this.#receiveMail(model);
      await this.#addRuntimeEntries();
      await this.#compact(model);
      const inputTokens = contextTokens(turn.context, this.#fixedTokens(model), planMedia(turn.context, model));
      this.#lastRequest = { model, maxOutputTokens: outputRoom(model, inputTokens) };
      await awaitSharedPrefix(turn, model, { tokens: this.#fixedTokens(model), text: fixedText });
      return reserveCall(turn, { ...this.#lastRequest, fast, inputTokens });
    };
    let maxOutputTokens = await round();
    if (turn.mailboxIsStale) maxOutputTokens = await round();
    const renderWith: RenderWith = (more) => messagesFor(turn, model, this.#messages, more);
    const messages = await renderWith([]);
    return {
      system: this.#system ?? '',
      tools: offerTo(model, this.#tools.toolbox).specs,
      messages,
      renderWith,
      cache: cacheHints(turn, model),
      maxOutputTokens,
    };
  }

  #fixedTokens(model: Model): number {
    return estimateTokens(this.#system ?? '') + offerTo(model, this.#tools.toolbox).tokens;
  }

  #refreshToolbox(): void {
    this.#tools.toolbox = toolboxFor(this.#turn.actor, this.#tools.toolbox.additions, this.#turn.context);
  }

  async #compact(model: Model, overflows = 0): Promise<boolean> {
    if (!(await compact(this.#turn, model, this.#fixedTokens(model), overflows))) return false;
    this.#refreshToolbox();
    this.#system = undefined;
    this.#statusIsStale = true;
    await this.#addRuntimeEntries();
    return true;
  }

  /** All that a request holds goes into the transcript first, so that the next request can begin with it. */
  async #addRuntimeEntries(): Promise<void> {
    const turn = this.#turn;
    if (this.#system === undefined) {
      this.#system = systemPrompt(turn.actor, this.#tools.toolbox.names, await pinFiles(turn, this.#files));
      await updateEnvironment(turn, this.#tools);
    }
    if (this.#statusIsStale) await updateStatus(turn);
    this.#statusIsStale = false;
    turn.apply(this.#tools.machine.record());
    turn.apply(reportLostCommands);
    if (turn.context.findLast((entry) => entry.role !== 'user' || entry.text)?.role === 'assistant')
      turn.append({ role: 'user', kind: 'runtime', text: 'Continue.' });
  }

  async #receiveMail({ contextWindow }: Model): Promise<void> {
    const turn = this.#turn;
    if (turn.mailboxIsStale) await turn.loadMail();
    if (turn.mailbox.inbox.length === 0) return;
    const [outstanding, { participants }] = [outstandingResults(turn.mailbox), turn.run.progress];
    turn.receiveMail(roomForResults(turn.run, turn.context, contextWindow));
    // The status must not call a child active once its result is in the conversation.
    if (outstandingResults(turn.mailbox) !== outstanding && statusTexts(turn).length > 0) this.#statusIsStale = true;
    if (turn.run.progress.participants !== participants) this.#refreshToolbox();
  }
}
