import type { UsageOptions, UsageReport } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import type { FilterFlags } from '../run-filters.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

function cellsOf({ runs, inputTokens, cachedInputTokens, outputTokens, usd }: UsageReport['total']): string[] {
  return [...[runs, inputTokens, cachedInputTokens, outputTokens].map(String), usd.toFixed(4)];
}

export async function usage(flags: ClientFlags & FilterFlags & { by?: UsageOptions['groupBy'] }): Promise<void> {
  const { by: groupBy = ['day'], principal, agent: agentId, model, since, until } = flags;
  const report = await (await connect(flags)).usage({ groupBy, principal, agentId, model, since, until });
  if (flags.json) return printJson(report);
  if (report.groups.length === 0) return console.error('No usage found.');

  const rows = report.groups.map((group) => [...groupBy.map((name) => oneLine(group[name] ?? '')), ...cellsOf(group)]);
  if (process.stdout.isTTY) rows.push([...groupBy.map((_, at) => (at === 0 ? 'Total' : '')), ...cellsOf(report.total)]);
  printTable([...groupBy.map((name) => name.toUpperCase()), 'RUNS', 'INPUT', 'CACHED', 'OUTPUT', 'USD'], rows);
}
