import { type ClientFlags, connect } from '../connect.ts';
import { type CapFlags, capOf } from '../rights-flags.ts';
import { printTable } from '../terminal/table.ts';
import { printJson } from '../terminal/text.ts';

export async function budget(
  name: string | undefined,
  flags: ClientFlags & CapFlags & { unset?: boolean },
): Promise<void> {
  // `null` takes the principal's own cap away.
  const cap = flags.unset ? null : capOf(flags);
  const brood = await connect(flags);
  if (cap !== undefined) {
    if (!name) throw new Error('Name the principal whose cap is to change.');
    await brood.request('PATCH', `/v1/principals/${encodeURIComponent(name)}`, { body: { budget: cap } });
  }
  const view = await brood.budget(name);
  if (flags.json) return printJson(view);
  const { principal, budget, spent, reserved, left, usedUp, resetsAt = 0 } = view;
  if (!budget) return console.log(`${principal} has no cap.`);
  const rows = (['tokens', 'usd'] as const).map((unit) => [
    unit,
    ...[budget, spent, reserved, left].map((amounts) => amounts?.[unit]?.toFixed(unit === 'usd' ? 4 : 0) ?? '-'),
  ]);
  printTable(['UNIT', `CAP A ${budget.per.toUpperCase()}`, 'SPENT', 'RESERVED', 'LEFT'], rows);
  console.error(`${usedUp ? 'New work is refused. ' : ''}It resets at ${new Date(resetsAt).toISOString()}.`);
}
