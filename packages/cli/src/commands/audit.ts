import type { AuditEntry, AuditOptions } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

export async function audit(flags: ClientFlags & AuditOptions & { limit: number }): Promise<void> {
  const entries: AuditEntry[] = [];
  for await (const entry of (await connect(flags)).audit({ actor: flags.actor, since: flags.since }))
    if (entries.push(entry) >= flags.limit) break;
  if (flags.json) return printJson(entries);
  if (entries.length === 0) return console.error('No admin actions found.');
  const rows = entries.map(({ at, actor, action, target, owner, outcome = 'unknown' }) => [
    `${new Date(at).toISOString().slice(0, 19)}Z`,
    actor,
    outcome,
    action,
    oneLine([...Object.values(target), ...(owner ? [`(of ${owner})`] : [])].join(' ')),
  ]);
  printTable(['TIME', 'ACTOR', 'OUTCOME', 'ACTION', 'TARGET'], rows);
}
