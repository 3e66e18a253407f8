import { styleText } from 'node:util';
import type { RunSummary, Usage } from '@brood/client';
import { oneLine } from './text.ts';

type Style = Parameters<typeof styleText>[0];

/** As many characters of a run's id as tables show. Commands take them for the whole. */
const SHORT_ID_CHARS = 8;

export const STATUS_STYLES = {
  queued: 'dim',
  running: 'cyan',
  waiting: 'yellow',
  done: 'green',
  failed: 'red',
  timeout: 'red',
  cancelled: 'dim',
} satisfies Record<RunSummary['status'], Style>;

/** Plain where the stream is no terminal, or `NO_COLOR` is set. */
export const paint = (style: Style, text: string, stream: NodeJS.WriteStream = process.stdout): string =>
  styleText(style, text, { stream });

export const shortId = (runId: string): string => runId.slice(0, SHORT_ID_CHARS);

/** The Swedish locale writes a date and time as ISO 8601 does. */
export const localTime = (at: number, timeZone?: string): string => new Date(at).toLocaleString('sv', { timeZone });

/** What a run waits for, and why if that is a provider. */
export function waitOf({ waitingFor, wait }: RunSummary): string | undefined {
  if (waitingFor === 'start') return `to start at ${localTime(wait?.deadline ?? 0)}`;
  return waitingFor && `for ${oneLine(wait?.reason ?? waitingFor)}`;
}

export const titleOf = (run: RunSummary): string =>
  oneLine(run.label ?? run.taskName ?? run.task.trim().replace(/\n.*/s, ''));

export const pluralise = (count: number, noun: string): string => `${count} ${noun}${count === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  const seconds = Math.max(0, ms) / 1000;
  if (seconds < 60) return `${seconds.toFixed(1)}s`;
  const [days, hours, minutes] = [seconds / 86_400, seconds / 3600, seconds / 60].map(Math.floor) as [
    number,
    number,
    number,
  ];
  if (days > 0) return `${days}d${hours % 24}h`;
  return hours > 0 ? `${hours}h${minutes % 60}m` : `${minutes}m${Math.floor(seconds % 60)}s`;
}

export const elapsed = ({ startedAt, endedAt }: RunSummary, now = Date.now()): string =>
  startedAt === undefined ? '' : duration((endedAt ?? now) - startedAt);

export function compact(count: number): string {
  if (count < 1000) return String(count);
  return count < 999_950 ? `${(count / 1e3).toFixed(1)}k` : `${(count / 1e6).toFixed(1)}M`;
}

export const formatUsage = ({ totalTokens, usd }: Pick<Usage, 'totalTokens' | 'usd'>): string =>
  `${compact(totalTokens)} tokens${usd > 0 ? `, $${usd.toFixed(usd < 1 ? 4 : 2)}` : ''}`;
