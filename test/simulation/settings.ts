import { type Config, findModel, resolveConfig } from '@brood/shared';
import { clientFor } from '../../services/run-executor/src/model/clients.ts';
import { NOWHERE } from './process.ts';
import { Random } from './random.ts';

/** Seeds share configurations, because the services prepare much for each one. A prime, so any stride meets all. */
const VARIANTS = 251;
const MODEL = 'simulated/model';
export const QUEUE = { queue: 'results' };

/** Limits so low that a handful of runs meets them. */
function settingsFrom(random: Random) {
  const model = { id: 'model', contextWindow: 200_000, maxTokens: 2000, cost: { input: 1, output: 1 } };
  return {
    models: {
      providers: { simulated: { api: 'openai-completions', baseUrl: 'http://model.invalid', models: [model] } },
      retry: { attempts: 2, minDelayMs: 10, maxDelayMs: 100, maxWaitSeconds: random.pick([1, 86_400]) },
    },
    agents: {
      defaults: {
        model: MODEL,
        workspace: NOWHERE,
        // A sandboxed session could not send to another tree.
        sandbox: { mode: 'off' },
        timeoutSeconds: random.pick([1, 3600, 3600]),
        maxModelCallsPerTurn: random.pick([3, 500, 500]),
        subagents: {
          maxConcurrent: random.pick([1, 2, 8]),
          maxChildrenPerAgent: random.pick([2, 3, 5]),
          maxSpawnDepth: random.pick([2, 5, 5, 5]),
          maxPauseSeconds: random.pick([2, 20]),
          archiveAfterMinutes: random.pick([0, 0.01, 1]),
        },
      },
    },
    tools: {
      ask: random.pick([undefined, undefined, undefined, ['sessions_spawn', 'sessions_send']]),
      approvals: { timeoutSeconds: random.pick([1, 20]) },
      swarm: { maxConcurrent: random.pick([1, 2]), maxChildrenPerGroup: 2, maxTotalPerGroup: 3 },
    },
    session: { retentionDays: random.pick([15 / 86_400, 7, 7]), maxMessageHops: 3 },
    budgets: {
      tree: { spawns: random.pick([3, 1000, 1000]), tokens: random.pick([30_000, 1e8, 1e8]) },
      warnings: { deliverTo: random.pick([QUEUE, undefined]) },
    },
    principals: { maxBacklog: random.pick([4, 1000, 1000]), maxConcurrent: random.pick([1, undefined]) },
    channels: { chat: { deliverTo: QUEUE } },
    executor: { slots: random.pick([1, 2, 100]), drainSeconds: random.pick([0, 25]) },
  };
}

const variants = new Map<number, { config: Config; client: { sdk: object } }>();

/** A seed's configuration, and the client through which the executor will call its model. */
export async function variantOf(seed: number) {
  const number = seed % VARIANTS;
  if (!variants.has(number)) {
    const config = resolveConfig(settingsFrom(new Random(number)), { env: {}, baseDir: NOWHERE });
    variants.set(number, { config, client: await clientFor(findModel(config, config.agents.get('main'), MODEL)) });
  }
  return variants.get(number);
}
