import type { ServiceContext } from '@brood/service';
import {
  type Budget,
  CHILDREN_COUNTER,
  capsOn,
  childSettings,
  contextTokens,
  harnessOwner,
  harnessSessionKey,
  type Model,
  outputSchemaProblem,
  type ParsedSpawn,
  priceOf,
  type Session,
  type SpawnCommand,
  type SpawnFacts,
  type SpawnRequest,
  segmentsOf,
  treeIdOf,
  wantsFork,
} from '@brood/shared';
import { inspectFolder } from './inspect-folder.ts';

/** The first of these models that has no price, if any of these budgets caps dollars. */
export async function unpricedModel(
  budgets: (Budget | undefined)[],
  models: () => Model[],
): Promise<string | undefined> {
  if (!budgets.some((budget) => budget?.usd !== undefined)) return undefined;
  for (const model of models()) if (!(await priceOf(model))) return model.ref;
  return undefined;
}

/** Looks up the facts that one commit's spawns are validated against, each once. Counts include spawns already admitted. */
export class SpawnLookups {
  readonly #context: ServiceContext;
  readonly #counts = new Map<string, number>();
  #treeSpawns: number | undefined;
  #fork: SpawnFacts['fork'];

  constructor(context: ServiceContext) {
    this.#context = context;
  }

  /** Reads the counts that nearly every spawn of a run needs, without waiting to see the run. */
  async readAhead({ sessionKey, treeId }: SpawnCommand): Promise<void> {
    await Promise.all([this.#readCount(sessionKey, CHILDREN_COUNTER), this.#readTreeSpawns(treeId)]);
  }

  readonly lookUp = async (spawn: ParsedSpawn): Promise<SpawnFacts> => {
    const { args, parent, target, authority, config } = spawn;
    const models = () => {
      const chosen = target && args.runtime !== 'acp' && childSettings(spawn, target);
      return chosen ? [chosen.model, ...chosen.fallbacks] : [];
    };
    const [backlog, folder, fork, schemaProblem, unpriced, projects, harnessSession] = await Promise.all([
      parent?.run ? 0 : this.#context.store.indexes.backlog(authority.principal.id),
      args.cwd === undefined ? undefined : inspectFolder(this.#context, spawn, args.cwd),
      parent && wantsFork(spawn) ? this.#forkOf(parent.session) : undefined,
      args.outputSchema && outputSchemaProblem(args.outputSchema),
      unpricedModel([args.budget, ...(parent?.run?.spec.accounts ?? [config.budgets.tree])], models),
      args.projectId !== undefined || args.worktree || parent?.session.place?.project?.id
        ? this.#context.store.records.projects(config)
        : undefined,
      args.runtime === 'acp' ? this.#harnessSession(spawn) : undefined,
      this.#readCounts(spawn),
    ]);
    return {
      count: (counter) => this.#counts.get(counter) ?? 0,
      treeSpawns: this.#treeSpawns ?? 0,
      backlog,
      folder,
      fork,
      outputSchemaProblem: schemaProblem,
      unpricedModel: unpriced,
      projects,
      harnessSession,
      canPlace: args.placement !== undefined && this.#context.store.fleet.replicasOf('placement') > 0,
    };
  };

  countAdmitted(request: SpawnRequest): void {
    for (const { counter } of capsOn(request)) this.#counts.set(counter, request.facts.count(counter) + 1);
    this.#treeSpawns = request.facts.treeSpawns + 1;
  }

  async #harnessSession(spawn: ParsedSpawn): Promise<SpawnFacts['harnessSession']> {
    const { args, target, config } = spawn;
    const harness = config.harnesses.get(target?.id ?? '')?.harness;
    if (!harness || args.resumeSessionId === undefined) return undefined;
    return this.#context.store.records.answer({
      key: harnessSessionKey(harnessOwner(spawn), harness.id, args.resumeSessionId),
      keepMs: 0,
    });
  }

  async #readCounts(spawn: ParsedSpawn): Promise<void> {
    const { parent } = spawn;
    if (!parent) return;
    const unread = capsOn(spawn).filter(({ counter }) => !this.#counts.has(counter));
    await Promise.all([
      parent.run && this.#treeSpawns === undefined ? this.#readTreeSpawns(treeIdOf(parent.run)) : undefined,
      ...unread.map(({ counter }) => this.#readCount(parent.session.key, counter)),
    ]);
  }

  async #readCount(sessionKey: string, counter: string): Promise<void> {
    this.#counts.set(counter, await this.#context.store.records.count(sessionKey, counter));
  }

  async #readTreeSpawns(treeId: string): Promise<void> {
    this.#treeSpawns = (await this.#context.store.records.ledger(treeId)).spawns;
  }

  /** The session's context as it stands. Calls that have no result yet are left out when a fork reads it. */
  async #forkOf(session: Session): Promise<SpawnFacts['fork']> {
    if (this.#fork) return this.#fork;
    const context = await this.#context.store.transcripts.read(session, session.contextFrom);
    const segments = segmentsOf(session, session.contextFrom, session.contextFrom + context.length);
    this.#fork = { segments, tokens: contextTokens(context) };
    return this.#fork;
  }
}
