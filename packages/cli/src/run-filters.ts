import type { Brood, RunQuery } from '@brood/client';
import { runOf } from './lookup.ts';

export interface FilterFlags extends Pick<RunQuery, 'principal' | 'model' | 'since' | 'until' | 'metadata'> {
  agent?: string;
  tree?: string;
  key?: string;
  search?: string;
  delivery?: RunQuery['deliveryStatus'];
}

/** The filters that were given. */
export async function runQueryOf(brood: Brood, flags: FilterFlags): Promise<RunQuery> {
  const { principal, model, since, until, metadata } = flags;
  const treeId = flags.tree && (await runOf(brood, flags.tree)).treeId;
  const named = { agentId: flags.agent, idempotencyKey: flags.key, q: flags.search, deliveryStatus: flags.delivery };
  return { principal, model, since, until, metadata, treeId, ...named };
}

const FILTERS = [
  'principal',
  'model',
  'since',
  'until',
  'metadata',
  'agent',
  'tree',
  'key',
  'search',
  'delivery',
] as const;

export const hasFilter = (flags: FilterFlags): boolean => FILTERS.some((name) => Boolean(flags[name]));
