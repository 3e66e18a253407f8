import type { Brood, ErasureHandle, ErasureView, SessionErasureOptions } from '@brood/client';
import pMap from 'p-map';
import { type ClientFlags, connect, REQUESTS_AT_ONCE } from '../connect.ts';
import { isSessionKey, runOf, sessionPath } from '../lookup.ts';
import { pluralise } from '../terminal/format.ts';
import { printJson } from '../terminal/text.ts';

interface RemoveFlags extends ClientFlags, SessionErasureOptions {
  principal?: string;
  wait: boolean;
}

type Target = { runId: string } | { sessionKey: string } | { principal: string };

async function lookUp(brood: Brood, target: string): Promise<Target> {
  if (!isSessionKey(target)) return { runId: (await runOf(brood, target)).runId };
  await brood.request('GET', sessionPath(target));
  return { sessionKey: target };
}

function erase(brood: Brood, target: Target, options: SessionErasureOptions): Promise<ErasureHandle> {
  if ('runId' in target) return brood.deleteRun(target.runId, options);
  if ('sessionKey' in target) return brood.deleteSession(target.sessionKey, options);
  return brood.deletePrincipalData(target.principal, options);
}

function printKept(views: Partial<ErasureView>[]): void {
  for (const sentence of new Set(views.flatMap(({ kept = [] }) => kept))) console.error(sentence);
}

export async function rm(names: string[], flags: RemoveFlags): Promise<void> {
  const { principal, branches, descendants, wait } = flags;
  if ((principal === undefined) === (names.length === 0))
    throw new Error('name either runs and sessions, or a principal with --principal');
  if (descendants && (principal !== undefined || !names.every(isSessionKey)))
    throw new Error('--descendants is only for sessions');
  const brood = await connect(flags);
  const concurrency = REQUESTS_AT_ONCE;
  // All are looked up first, so that a mistake in one deletes none.
  const targets =
    principal === undefined
      ? await pMap(new Set(names), (name) => lookUp(brood, name), { concurrency })
      : [{ principal }];
  const ask = (target: Target) =>
    erase(brood, target, { branches, descendants }).then(
      ({ erasureId }) => ({ ...target, deleted: true, erasureId, error: undefined }),
      // One that was there a moment ago has gone with another of these.
      ({ message, code }: Error & { code?: string }) => {
        const deleted = code === 'not_found' && !('principal' in target);
        return { ...target, deleted, erasureId: undefined, error: deleted ? undefined : message };
      },
    );
  const accepted = await pMap(targets, ask, { concurrency });
  const finish = async (one: (typeof accepted)[number]) => ({
    ...one,
    ...(wait && one.erasureId && (await brood.erasure(one.erasureId).finished())),
  });
  const answers = await pMap(accepted, finish, { concurrency });
  const refused = answers.filter(({ deleted }) => !deleted);
  if (flags.json) printJson(answers);
  else if (!wait) for (const { erasureId } of answers) if (erasureId) console.log(erasureId);
  printKept(answers);
  const count = answers.length - refused.length;
  const what =
    principal === undefined
      ? pluralise(count, names.some(isSessionKey) ? 'target' : 'run')
      : `The data of ${principal}`;
  if (count > 0) console.error(`${what} ${wait ? 'deleted' : 'being deleted'}.`);
  if (refused[0]) throw new Error(`${refused.length} of ${answers.length} refused: ${refused[0].error}`);
}

export async function showErasure(id: string, flags: ClientFlags): Promise<void> {
  const view = await (await connect(flags)).erasure(id).status();
  if (flags.json) return printJson(view);
  console.log(view.step === 'done' ? 'Done.' : `Under way, at the step "${view.step}".`);
  printKept([view]);
}
