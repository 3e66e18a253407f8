import { type ClientFlags, connect } from '../connect.ts';
import { follow, report } from '../follow.ts';
import { interruptSignal } from '../interrupt-signal.ts';
import { messageFrom } from '../read-input.ts';
import { type SpawnFlags, spawnFields } from '../spawn-flags.ts';
import { isDelay, parseStartTime } from '../start-time.ts';
import { oneLine, printJson } from '../terminal/text.ts';
import { warnIfOtherRepository } from '../working-folder.ts';

interface Flags extends ClientFlags, SpawnFlags {
  from?: string;
  batch?: string;
  key?: string;
  wait?: boolean;
  retry?: boolean;
  startAt?: string;
}

export async function spawn(task: string | undefined, flags: Flags): Promise<void> {
  if ((task === undefined) === (flags.from === undefined)) throw new Error('give either a task, or --from FILE');
  const { startAt } = flags;
  if (startAt && isDelay(startAt) && (flags.key ?? flags.from) !== undefined)
    throw new Error('with --key or --from, give --start-at a time: a delay would make each repeat a different request');
  const fields = {
    ...(await spawnFields(flags)),
    startAt: startAt === undefined ? undefined : parseStartTime(startAt),
  };
  if (task === undefined) return (await import('../batch/spawn-batch.ts')).spawnBatch(flags.from ?? '', fields, flags);
  if (flags.batch) throw new Error('--batch goes with --from; for one task, use --key');
  if (flags.retry) throw new Error('--retry goes with --from; for one task, use `brood retry RUN`');

  const request = { ...fields, task: await messageFrom(task), idempotencyKey: flags.key };
  const brood = await connect(flags);
  if (!flags.cwd && !flags.project && !flags.principal) await warnIfOtherRepository(brood, flags);
  const handle = await brood.spawn(request);
  for (const remark of [handle.receipt.warning, handle.receipt.note]) if (remark) console.error(oneLine(remark));
  if (flags.wait) report(await follow(brood, handle, interruptSignal(), { flags }), flags);
  else if (flags.json) printJson(handle.receipt);
  else console.log(handle.runId);
}
