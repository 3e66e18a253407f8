import type { RunQuery } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { listRuns } from '../lookup.ts';
import { type FilterFlags, runQueryOf } from '../run-filters.ts';
import { compact, duration, elapsed, paint, STATUS_STYLES, shortId, titleOf, waitOf } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { printJson } from '../terminal/text.ts';

export async function ls(flags: ClientFlags & FilterFlags & Pick<RunQuery, 'status'> & { limit: number }) {
  const brood = await connect(flags);
  const runs = await listRuns(brood, flags.limit, { ...(await runQueryOf(brood, flags)), status: flags.status });
  if (flags.json) return printJson(runs);
  if (runs.length === 0) return console.error('No runs found.');

  const isTerminal = process.stdout.isTTY;
  const rows = runs.map((run) => [
    isTerminal ? shortId(run.runId) : run.runId,
    paint(STATUS_STYLES[run.status], run.status),
    run.agentId,
    isTerminal ? `${duration(Date.now() - run.createdAt)} ago` : new Date(run.createdAt).toISOString(),
    elapsed(run),
    isTerminal ? compact(run.usage.totalTokens) : String(run.usage.totalTokens),
    (isTerminal && run.parentRunId ? paint('dim', '↳ ') : '') +
      titleOf(run) +
      (isTerminal && (run.wait?.reason || run.waitingFor === 'start') ? paint('dim', ` (${waitOf(run)})`) : ''),
  ]);
  printTable(['RUN', 'STATUS', 'AGENT', 'CREATED', 'TIME', 'TOKENS', 'TASK'], rows);
}
