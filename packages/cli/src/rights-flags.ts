import type { RightsUpdate } from '@brood/shared';
import { parseStartTime } from './start-time.ts';

export interface RightsFlags {
  role?: string;
  model?: string[];
  agent?: string[];
  project?: string[];
  tool?: string[];
  queue?: string[];
  webhook?: string[];
  workspace?: 'own' | 'shared';
  maxTokens?: number;
  maxUsd?: number;
  per?: 'day' | 'month';
  expires?: string;
}

export function rightsFields(flags: RightsFlags): RightsUpdate {
  const { role, workspace, queue, webhook, maxTokens: tokens, maxUsd: usd, per, expires } = flags;
  const destinations = [
    ...(queue ?? []).map((queue) => ({ queue })),
    ...(webhook ?? []).map((webhook) => ({ webhook })),
  ];
  if (Boolean(per) !== Boolean(tokens ?? usd)) throw new Error('--per goes with --max-tokens or --max-usd');
  return {
    role,
    models: flags.model,
    agents: flags.agent,
    projects: flags.project,
    tools: flags.tool,
    deliverTo: (queue ?? webhook) && destinations,
    workspace,
    budget: per && { tokens, usd, per },
    expiresAt: expires && parseStartTime(expires, Date.now(), '--expires'),
  };
}
