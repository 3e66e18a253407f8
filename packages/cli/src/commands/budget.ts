import { type ClientFlags, connect } from '../connect.ts';
import { printTable } from '../terminal/table.ts';
import { printJson } from '../terminal/text.ts';

export async function budget(name: string | undefined, flags: ClientFlags): Promise<void> {
  const view = await (await connect(flags)).budget(name);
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
