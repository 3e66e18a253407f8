import type { RightsUpdate } from '@brood/shared';
import { parseStartTime } from './start-time.ts';

export interface CapFlags {
  maxTokens?: number;
  maxUsd?: number;
  per?: 'day' | 'month';
}

export interface RightsFlags extends CapFlags {
  role?: string;
  model?: string[];
  agent?: string[];
  project?: string[];
  tool?: string[];
  queue?: string[];
  webhook?: string[];
  workspace?: 'own' | 'shared';
  expires?: string;
}

export function capOf({ maxTokens: tokens, maxUsd: usd, per }: CapFlags) {
  if (Boolean(per) !== Boolean(tokens ?? usd)) throw new Error('a cap needs --per, and --max-tokens or --max-usd');
  return per && { tokens, usd, per };
}

export function rightsFields(flags: RightsFlags): RightsUpdate {
  const { role, workspace, queue, webhook, expires } = flags;
  const destinations = [
    ...(queue ?? []).map((queue) => ({ queue })),
    ...(webhook ?? []).map((webhook) => ({ webhook })),
  ];
  return {
    role,
    models: flags.model,
    agents: flags.agent,
    projects: flags.project,
    tools: flags.tool,
    deliverTo: (queue ?? webhook) && destinations,
    workspace,
    budget: capOf(flags),
    expiresAt: expires && parseStartTime(expires, Date.now(), '--expires'),
  };
}
