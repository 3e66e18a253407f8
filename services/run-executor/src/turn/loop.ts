// The agent loop.
import {
  append,
  contextTokens,
  type Model,
  receiveMail,
  reportLostCommands,
  resultsOwed,
  roomForResults,
} from '@brood/shared';
import { answerCalls } from '../tools/answering.ts';
import { offerTo } from '../tools/tool-limit.ts';
import { type Answer, ask, ContextOverflow, type Question } from './asking.ts';
import { compact } from './compaction.ts';
import { toMessages } from './conversation.ts';
import type { Equipment } from './equipment.ts';
import { Draining, RunFailure } from './failure.ts';
import { checkForRepeats } from './repeated-calls.ts';
import { recordReply } from './replies.ts';
import { reserveCall } from './reserving.ts';
import { statusTexts, updateStatus } from './status.ts';
import type { Turn } from './turn.ts';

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
  readonly #equipment: Equipment;
  #promptIsStale = true;
  #statusIsStale: boolean;
  /** The model of the last request, and the output limit that it would have had with budget to spare. */
  #asked: { model: Model; maxOutputTokens: number } | undefined;

  constructor(turn: Turn, equipment: Equipment) {
    this.#turn = turn;
    this.#equipment = equipment;
    this.#statusIsStale = turn.childIds !== undefined;
  }

  /** Takes steps until the run ends or waits. */
  async run(): Promise<void> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    await answerCalls(turn, equipment);
    while (turn.running) {
      turn.signal.throwIfAborted();
      if (equipment.executor.draining.aborted && !turn.hasLiveProcesses) throw new Draining();
      const { maxModelCallsPerTurn: max } = turn.actor.agent;
      if (turn.running.turn.modelCalls >= max) {
        throw new RunFailure(
          'max_model_calls',
          `It made ${max} model calls in one turn, the limit of maxModelCallsPerTurn.`,
        );
      }
      checkForRepeats(turn);
      const answer = await this.#askModel();
      await recordReply(
        turn,
        equipment.toolbox.names,
        answer,
        answer.maxOutputTokens < (this.#asked?.maxOutputTokens ?? 0),
      );
      await answerCalls(turn, equipment);
    }
  }

  async #askModel(): Promise<Answer> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    for (let overflows = 1; ; overflows++) {
      try {
        return await ask(turn, equipment, (model, fast) => this.#prepare(model, fast));
      } catch (error) {
        const model = error instanceof ContextOverflow && overflows <= MAX_OVERFLOWS && this.#asked?.model;
        if (!model || !(await this.#compact(model, overflows))) throw error;
      }
    }
  }

  /** Takes in mail, makes room and reserves budget, in one commit unless that commit finds more mail. */
  async #prepare(model: Model, fast: boolean): Promise<Question> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    const round = async () => {
      this.#asked = undefined;
      await this.#receiveMail(model);
      await this.#addRuntimeEntries();
      await this.#compact(model);
      const inputTokens = contextTokens(turn.context, equipment.fixedTokens(model));
      this.#asked = { model, maxOutputTokens: outputRoom(model, inputTokens) };
      return reserveCall(turn, equipment, { ...this.#asked, fast, inputTokens });
    };
    let maxOutputTokens = await round();
    if (turn.mailboxIsStale) maxOutputTokens = await round();
    const { system, toolbox } = equipment;
    return {
      system,
      tools: offerTo(model, toolbox).specs,
      messages: toMessages(turn.context, turn.session.contextFrom),
      maxOutputTokens,
    };
  }

  async #compact(model: Model, overflows = 0): Promise<boolean> {
    if (!(await compact(this.#turn, this.#equipment, model, overflows))) return false;
    this.#equipment.refreshTools();
    this.#promptIsStale = this.#statusIsStale = true;
    await this.#addRuntimeEntries();
    return true;
  }

  /** All that a request holds goes into the transcript first, so that the next request can begin with it. */
  async #addRuntimeEntries(): Promise<void> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    if (this.#promptIsStale) await equipment.pinPrompt();
    if (this.#statusIsStale) await updateStatus(turn, equipment.executor.store);
    this.#promptIsStale = this.#statusIsStale = false;
    turn.apply(equipment.machine.record());
    turn.apply(reportLostCommands);
    if (turn.context.findLast((entry) => entry.role !== 'user' || entry.text)?.role !== 'assistant') return;
    turn.apply((change, session, run) =>
      append(change, session, run, { role: 'user', kind: 'runtime', text: 'Continue.' }),
    );
  }

  async #receiveMail({ contextWindow }: Model): Promise<void> {
    const turn = this.#turn;
    if (turn.mailboxIsStale) await turn.loadMail();
    if (turn.mailbox.inbox.length === 0) return;
    const [owed, { participants }] = [resultsOwed(turn.mailbox), turn.run.progress];
    turn.apply((change, session, run) => {
      const maxBytes = roomForResults(run, turn.context, contextWindow);
      receiveMail(change, session, run, { ...turn.mailbox, subjects: turn.subjects, maxBytes });
    });
    // A block must not call a child active once its result is in the conversation.
    if (resultsOwed(turn.mailbox) !== owed && statusTexts(turn).length > 0) this.#statusIsStale = true;
    if (turn.run.progress.participants !== participants) this.#equipment.refreshTools();
  }
}
