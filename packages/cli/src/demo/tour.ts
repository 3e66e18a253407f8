// A first fan-out over the workspace. It runs as an agent of its own, which can only read, and which exists only for as
// long as the tour does. No other agent's model changes, so the scripted one never gets real work.
import type { Brood, RunView } from '@brood/client';
import { type Agent, agentOf, type Config, DEFAULT_AGENT_ID, type Provider, resolveAgent } from '@brood/shared';
import { follow } from '../follow.ts';
import { isLive } from '../terminal/progress.ts';
import { oneLine } from '../terminal/text.ts';
import { startDemoModel } from './model.ts';

const AGENT_ID = 'brood-tour';
/** For a real model. It counts what calls under way may still write, so it is well above what a tour uses. */
const BUDGET = { tokens: 400_000 };
const MAX_MODEL_CALLS = 6;
const TIMEOUT_SECONDS = 120;

const MESSAGE = [
  'Give me a short tour of this folder.',
  'List it, and pick up to three files that say what it is; leave out any that may hold secrets.',
  'In one reply, spawn a labelled child for each, to read its first 60 lines and describe it in a sentence, and yield.',
  'If there are no files, spawn one child to confirm that. Then sum up in at most five lines.',
].join('\n');

export interface Tour {
  /** The configuration to start Brood with. */
  config: Config;
  run(client: Brood, interrupted: AbortSignal): Promise<RunView>;
}

export function prepareTour(base: Config): Tour {
  const agents = new Map<string, Agent>(base.agents);
  const providers = new Map<string, Provider>(base.providers);
  const main = agentOf(base, DEFAULT_AGENT_ID);

  async function fanOut(client: Brood, interrupted: AbortSignal, model: string, label: string, budget?: typeof BUDGET) {
    const agent = resolveAgent(
      AGENT_ID,
      {},
      {
        model,
        workspace: main.workspace,
        models: main.models,
        sandbox: { workspaceAccess: 'ro' },
        tools: { allow: ['ls', 'read', 'sessions_spawn', 'sessions_yield'], deny: main.tools?.deny },
        maxModelCallsPerTurn: MAX_MODEL_CALLS,
        timeoutSeconds: TIMEOUT_SECONDS,
        subagents: { maxSpawnDepth: 1, runTimeoutSeconds: TIMEOUT_SECONDS },
      },
    );
    agents.set(AGENT_ID, agent);
    try {
      interrupted.throwIfAborted();
      return await follow(client, await client.start(MESSAGE, { agentId: AGENT_ID, label, budget }), interrupted, {
        needsProvider: true,
      });
    } finally {
      agents.delete(AGENT_ID);
    }
  }

  async function run(client: Brood, interrupted: AbortSignal): Promise<RunView> {
    const folder = oneLine(main.workspace);
    if (main.model) {
      const { primary } = main.model;
      console.error(
        `A first fan-out on ${primary}, within ${BUDGET.tokens} tokens. It reads ${folder} and changes nothing.\n`,
      );
      return fanOut(client, interrupted, primary, 'Tour', BUDGET);
    }
    console.error(`Demo: the model is scripted; the children, queues and tools are real.`);
    console.error(`It reads ${folder} and changes nothing.\n`);
    const model = await startDemoModel({ paced: isLive() });
    providers.set(model.provider.id, model.provider);
    try {
      return await fanOut(client, interrupted, model.ref, 'Demo (scripted model)');
    } finally {
      providers.delete(model.provider.id);
      model.stop();
    }
  }

  return { config: { ...base, agents, providers }, run };
}
