import type { Machine } from '@brood/machines';
import type { ServiceContext } from '@brood/service';
import { estimateTokens, type Model, offersVisible, own, systemPrompt, usableModels } from '@brood/shared';
import type { HealthChecks } from '../model/health-checks.ts';
import type { Additions, Catalogue } from '../tools/catalogue.ts';
import { TurnMachine } from '../tools/machine/turn-machine.ts';
import { offerTo } from '../tools/tool-limit.ts';
import { type Toolbox, toolboxFor } from '../tools/toolbox.ts';
import type { TurnMemory } from '../turn-memory.ts';
import type { BootstrapFiles, Files } from './bootstrap-files.ts';
import { pinFiles } from './pinned-files.ts';
import type { Turn } from './turn.ts';

/** What the turns of one executor share. */
export interface Executor extends ServiceContext {
  bootstrapFiles: BootstrapFiles;
  catalogue: Catalogue;
  healthChecks: HealthChecks;
  memory: TurnMemory;
  /** Aborts when the executor has been asked to stop. */
  draining: AbortSignal;
  turns: { inc(): void };
  modelCalls: { inc(): void };
}

/** What a turn works with: its models, its prompt, its tools and the machine that they run on. */
export class Equipment {
  readonly executor: Executor;
  /** Its model, then the fallbacks. */
  readonly models: Model[];
  readonly machine: TurnMachine;
  toolbox: Toolbox;
  system = '';
  readonly #turn: Turn;
  #files: Files = [];

  constructor(executor: Executor, turn: Turn, additions: Additions, openMachine: () => Machine) {
    this.machine = new TurnMachine(openMachine);
    this.executor = executor;
    this.#turn = turn;
    this.models = usableModels(turn.actor);
    this.toolbox = toolboxFor(turn.actor, additions, turn.context);
  }

  /** For when someone has joined the run, or its context has been compacted. */
  refreshTools(): void {
    this.toolbox = toolboxFor(this.#turn.actor, this.toolbox.additions, this.#turn.context);
  }

  async loadPrompt(): Promise<void> {
    this.#files = await this.executor.bootstrapFiles.of(this.#turn.actor);
  }

  /** Makes the system prompt. It may add to the transcript, so the last reply's calls must have their results. */
  async pinPrompt(): Promise<void> {
    const { actor } = this.#turn;
    const { config, agent, session } = actor;
    const toolOnly = own(config.channels, session.conversation?.channel ?? '')?.replies === 'message_tool';
    const files = await pinFiles(this.#turn, this.executor.store.transcripts, this.#files);
    this.system = systemPrompt({
      agent,
      session,
      tools: this.toolbox.names,
      offersVisible: offersVisible(actor),
      toolOnly,
      files,
    });
  }

  /** The size of the system prompt and the tools. */
  fixedTokens(model: Model): number {
    return estimateTokens(this.system) + offerTo(model, this.toolbox).tokens;
  }
}
