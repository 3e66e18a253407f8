import pMap from 'p-map';
import { type ClientFlags, connect, REQUESTS_AT_ONCE } from '../connect.ts';
import { runOf } from '../lookup.ts';
import { pluralise } from '../terminal/format.ts';
import { printJson } from '../terminal/text.ts';

export async function rm(targets: string[], flags: ClientFlags): Promise<void> {
  const brood = await connect(flags);
  const concurrency = REQUESTS_AT_ONCE;
  // All are looked up first, so that a mistake in one deletes none.
  const ids = new Set(await pMap(targets, async (target) => (await runOf(brood, target)).runId, { concurrency }));
  const remove = (runId: string) =>
    brood.deleteRun(runId).then(
      () => ({ runId, deleted: true, error: undefined }),
      ({ message }: Error) => ({ runId, deleted: false, error: message }),
    );
  const answers = await pMap(ids, remove, { concurrency });
  const refused = answers.filter(({ deleted }) => !deleted);
  if (flags.json) printJson(answers);
  console.error(`${pluralise(answers.length - refused.length, 'run')} deleted.`);
  if (refused[0])
    throw new Error(`${refused.length} of ${ids.size} refused; run ${refused[0].runId}: ${refused[0].error}`);
}
