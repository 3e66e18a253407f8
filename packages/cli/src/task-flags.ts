import type { SpawnRequest } from '@brood/client';

export interface TaskFlags extends Pick<SpawnRequest, 'model' | 'thinking' | 'label' | 'priority' | 'principal'> {
  agent?: string;
  attach?: string[];
  maxTokens?: number;
  maxUsd?: number;
}

/** The fields that a message and a spawn share. */
export function taskFields({ agent, model, thinking, label, priority, principal, maxTokens, maxUsd }: TaskFlags) {
  const budget = maxTokens || maxUsd ? { tokens: maxTokens, usd: maxUsd } : undefined;
  return { agentId: agent, model, thinking, label, priority, principal, budget };
}
