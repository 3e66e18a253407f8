// A turn runs under one configuration from its claim to its last commit. After a reload, the turns of the old one are
// handed over at their next step, as in a drain, and what only they used is closed after the last of them.
import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import type { ServiceContext } from '@brood/service';
import type { Config } from '@brood/shared';
import type { Claim } from '@brood/store';
import { InstructionFiles } from './context/instruction-files.ts';
import { type TurnRunner, takeTurn } from './loop/take-turn.ts';
import { AddedTools } from './tools/added-tools.ts';

type Lasting = Omit<TurnRunner, keyof ServiceContext | 'instructionFiles' | 'addedTools' | 'draining'>;

const toolSettingsOf = ({ mcpServers, queueTools }: Config) => [mcpServers, queueTools];

export class Runners {
  readonly #context: ServiceContext;
  readonly #lasting: Lasting;
  /** How many turns use each, counting one more for the current. */
  readonly #users = new Map<AddedTools, number>();
  #draining = new AbortController();
  #current: TurnRunner;

  constructor(context: ServiceContext, lasting: Lasting) {
    this.#context = context;
    this.#lasting = lasting;
    this.#current = this.#create(new AddedTools(context));
  }

  get config(): Config {
    return this.#current.config;
  }

  async takeTurn(claim: Claim): Promise<void> {
    const runner = this.#current;
    this.#count(runner.addedTools, 1);
    try {
      await takeTurn(runner, claim);
    } finally {
      this.#count(runner.addedTools, -1);
    }
  }

  reconfigure(): void {
    if (this.#draining.signal.aborted) return;
    const { config, addedTools } = this.#current;
    this.drain();
    this.#draining = new AbortController();
    // An MCP server may hold state, so it is not restarted for another change.
    const isSame = isDeepStrictEqual(toolSettingsOf(config), toolSettingsOf(this.#context.config));
    this.#current = this.#create(isSame ? addedTools : new AddedTools(this.#context));
    this.#count(addedTools, -1);
  }

  drain(): void {
    this.#draining.abort();
  }

  close(): Promise<void> {
    return this.#current.addedTools.close();
  }

  #create(addedTools: AddedTools): TurnRunner {
    const { signal: draining } = this.#draining;
    setMaxListeners(0, draining);
    this.#count(addedTools, 1);
    const instructionFiles = new InstructionFiles(this.#context);
    return { ...this.#context, ...this.#lasting, instructionFiles, addedTools, draining };
  }

  #count(tools: AddedTools, by: number): void {
    const users = (this.#users.get(tools) ?? 0) + by;
    if (users > 0) return void this.#users.set(tools, users);
    this.#users.delete(tools);
    tools.close().catch((err) => this.#context.log.warn({ err }, 'could not close MCP servers'));
  }
}
