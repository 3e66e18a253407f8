// The agent loop.
import {
  contextTokens,
  estimateTokens,
  type Model,
  mayRead,
  type Run,
  receiveMail,
  roomForResults,
  runtimeBlocks,
} from '@brood/shared';
import { answerCalls } from '../tools/answering.ts';
import { toolboxFor } from '../tools/toolbox.ts';
import { type Answer, ask, ContextOverflow, type Question } from './asking.ts';
import { compact, isNearlyFull } from './compaction.ts';
import { toMessages } from './conversation.ts';
import type { Equipment } from './equipment.ts';
import { Draining, RunFailure } from './failure.ts';
import { recordReply } from './replies.ts';
import { reserveCall } from './reserving.ts';
import type { Turn } from './turn.ts';

export class AgentLoop {
  readonly #turn: Turn;
  readonly #equipment: Equipment;
  #blocks: string | undefined;
  #blocksAreStale: boolean;

  constructor(turn: Turn, equipment: Equipment) {
    this.#turn = turn;
    this.#equipment = equipment;
    this.#blocksAreStale = turn.childIds !== undefined;
  }

  /** Takes steps until the run ends or waits. `cutShort`: an executor was lost while it may have been making tool calls. */
  async run(cutShort: boolean): Promise<void> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    await answerCalls(turn, equipment, { cutShort });
    while (turn.running) {
      turn.signal.throwIfAborted();
      if (equipment.executor.draining.aborted) throw new Draining();
      const { maxModelCallsPerTurn: max } = turn.actor.agent;
      if (turn.running.turn.modelCalls >= max) {
        throw new RunFailure(
          'max_model_calls',
          `It made ${max} model calls in one turn, the limit of maxModelCallsPerTurn.`,
        );
      }
      await recordReply(turn, await this.#askModel());
      await answerCalls(turn, equipment);
    }
  }

  async #askModel(): Promise<Answer> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    const askOnce = () => ask(turn, equipment, (model, fast) => this.#prepare(model, fast));
    try {
      return await askOnce();
    } catch (error) {
      // The provider knows its window better than our estimate does.
      const [model] = equipment.models;
      if (error instanceof ContextOverflow && model && (await compact(turn, equipment, model))) return askOnce();
      throw error;
    }
  }

  /** Takes in mail, makes room and reserves budget, in one commit unless that commit finds more mail. */
  async #prepare(model: Model, fast: boolean): Promise<Question> {
    const [turn, equipment] = [this.#turn, this.#equipment];
    const round = async () => {
      await this.#receiveMail(model);
      if (isNearlyFull(turn, equipment, model)) await compact(turn, equipment, model);
      await this.#refreshBlocks();
      const inputTokens = contextTokens(turn.context, equipment.fixedTokens) + estimateTokens(this.#blocks ?? '');
      return reserveCall(turn, equipment, { model, fast, inputTokens, maxOutputTokens: model.maxTokens });
    };
    let maxOutputTokens = await round();
    if (turn.hasNewMail) maxOutputTokens = await round();
    const { system, toolbox } = equipment;
    return {
      system,
      tools: toolbox.specs,
      messages: toMessages(turn.context).concat(this.#blocks ? { role: 'user', text: this.#blocks } : []),
      maxOutputTokens,
    };
  }

  async #receiveMail({ contextWindow }: Model): Promise<void> {
    const turn = this.#turn;
    if (turn.hasNewMail) await turn.loadMail();
    if (turn.inbox.length === 0) return;
    const { owed, participants } = turn.run.progress;
    turn.apply((change, session, run) => {
      const maxBytes = roomForResults(run, turn.context, contextWindow);
      turn.inbox = receiveMail(change, session, run, { inbox: turn.inbox, subjects: turn.subjects, maxBytes });
    });
    // A block must not call a child active once its result is in the conversation.
    if (this.#blocks && turn.run.progress.owed !== owed) this.#blocksAreStale = true;
    if (turn.run.progress.participants !== participants)
      this.#equipment.toolbox = toolboxFor(turn.actor, this.#equipment.toolbox.additions);
  }

  async #refreshBlocks(): Promise<void> {
    if (!this.#blocksAreStale) return;
    this.#blocksAreStale = false;
    const turn = this.#turn;
    const { store } = this.#equipment.executor;
    const { principal } = turn.run.spec.authority;
    const inPublic = !turn.running?.turn.private;
    const { delivering } = turn;
    const childIds = turn.childIds ?? (await store.indexes.childIds(turn.session.key, store.now(), delivering.size));
    this.#blocks = runtimeBlocks(
      await store.indexes.children(childIds, {
        known: turn.subjects,
        delivering,
        shows: (run: Run) => mayRead(principal, run),
        showsResult: (run: Run) => !(run.spec.private && inPublic),
      }),
    );
  }
}
