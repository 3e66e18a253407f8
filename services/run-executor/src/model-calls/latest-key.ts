import type { Model } from '@brood/shared';
import type { Turn } from '../turn/turn.ts';

/** A turn with background commands keeps its configuration through a reload, but must not go on with a revoked key. */
export function withLatestKey({ store, executor }: Turn, model: Model): Model {
  const provider = store.config !== executor.config && store.config.providers.get(model.provider.id);
  return provider ? { ...model, provider } : model;
}
