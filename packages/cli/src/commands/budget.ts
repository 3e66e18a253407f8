import { type ClientFlags, connect } from '../connect.ts';
import { printTable } from '../terminal/table.ts';
import { printJson } from '../terminal/text.ts';

interface CapFlags {
  maxTokens?: number;
  maxUsd?: number;
  per?: string;
  unset?: boolean;
}

/** `null` takes the principal's own cap away. */
function newCap({ maxTokens: tokens, maxUsd: usd, per, unset }: CapFlags) {
  if (unset) return null;
  if (Boolean(tokens ?? usd) !== Boolean(per)) throw new Error('A cap needs --per, and --max-tokens or --max-usd.');
  return per && { tokens, usd, per };
}

export async function budget(name: string | undefined, flags: ClientFlags & CapFlags): Promise<void> {
  const cap = newCap(flags);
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
