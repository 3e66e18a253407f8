// Tells the model the status of its session's children.
import {
  BLOCK_LIMITS,
  type Children,
  ifHistoryUnavailable,
  isStatusText,
  mayRead,
  type Run,
  runtimeEntries,
  statusUpdate,
} from '@brood/shared';
import type { Turn } from '../turn/turn.ts';

export const statusTexts = (turn: Turn): string[] =>
  runtimeEntries(turn.context)
    .map(({ text }) => text)
    .filter(isStatusText);

async function loadChildren({ run, session, store, childIds, delivering, mentionedRuns }: Turn): Promise<Children> {
  const listed = childIds ?? (await store.indexes.childIds(session.key, store.now(), delivering.size));
  const load = async (kind: keyof Children, except?: ReadonlySet<string>) => {
    const ids = listed[kind].ids.filter((id) => !except?.has(id)).slice(0, BLOCK_LIMITS[kind]);
    const children = await Promise.all(
      ids.map((id) => mentionedRuns.get(id) ?? store.records.run(id).catch(ifHistoryUnavailable(undefined))),
    );
    const runs = children.filter((child): child is Run => !!child && mayRead(run.spec.authority.principal, child));
    return { runs, total: listed[kind].total - (except?.size ?? 0) };
  };
  const [active, recent, undelivered] = await Promise.all([
    load('active'),
    load('recent'),
    load('undelivered', delivering),
  ]);
  // No private result, even in a private turn, since the block would still be there in the next public one.
  return {
    active,
    recent,
    undelivered: { ...undelivered, runs: undelivered.runs.filter(({ spec }) => !spec.private) },
  };
}

/** Adds the blocks that have changed to the transcript. */
export async function updateStatus(turn: Turn): Promise<void> {
  const text = statusUpdate(await loadChildren(turn), statusTexts(turn));
  if (text) turn.append({ role: 'user', kind: 'runtime', text });
}
