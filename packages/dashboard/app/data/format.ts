import type { RunStatus, RunSummary, SessionView } from '@brood/shared';

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumFractionDigits: 1 });
const cents = new Intl.NumberFormat('en', { style: 'currency', currency: 'USD' });
const fractions = new Intl.NumberFormat('en', { style: 'currency', currency: 'USD', maximumSignificantDigits: 2 });
const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });
const dayAndTime = new Intl.DateTimeFormat(undefined, {
  month: 'short',
  day: 'numeric',
  hour: '2-digit',
  minute: '2-digit',
  hourCycle: 'h23',
});

export const formatCompact = (count: number): string => compact.format(count);
export const formatInteger = (count: number): string => count.toLocaleString('en');
export const dollars = (usd: number): string => (usd > 0 && usd < 0.1 ? fractions : cents).format(usd);
export const clockTime = (at: number): string => timeOfDay.format(at);
export const fullTime = (at: number): string => dateAndTime.format(at);
export const shortTime = (at: number): string => dayAndTime.format(at);
export const plural = (count: number, noun: string): string =>
  `${formatInteger(count)} ${noun}${count === 1 ? '' : 's'}`;

export function duration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000) return `${Number((ms / 1000).toFixed(1))}s`;
  const seconds = Math.floor(ms / 1000);
  const [minutes, hours, days] = [Math.floor(seconds / 60), Math.floor(seconds / 3600), Math.floor(seconds / 86_400)];
  const pair = (large: string, count: number, unit: string) => (count > 0 ? `${large} ${count}${unit}` : large);
  if (days > 0) return pair(`${days}d`, hours % 24, 'h');
  if (hours > 0) return pair(`${hours}h`, minutes % 60, 'm');
  return minutes > 0 ? pair(`${minutes}m`, seconds % 60, 's') : `${seconds}s`;
}

export const age = (ms: number): string => (ms < 60_000 ? 'now' : duration(ms).replace(/ .*/, ''));

export const runTitle = ({ label, taskName, task }: RunSummary): string =>
  label ?? taskName ?? (task || 'Late results');

/** Without a label, the distinctive part of its key. */
export function sessionTitle({ label, sessionKey, agentId }: SessionView): string {
  const id = /:([0-9a-f]{8})-[0-9a-f-]{27}$/.exec(sessionKey)?.[1];
  return label ?? `${agentId} · ${id ?? sessionKey.split(':').slice(2).join(':')}`;
}

export const statusName = (status: RunStatus): string => (status === 'timeout' ? 'timed out' : status);

export const capitalized = (text: string): string => text.charAt(0).toUpperCase() + text.slice(1);

/** A run's status, with what it waits for. `ready` of the results that it has not read are there already. */
export function statusText({ status, waitingFor, wait, ready = 0 }: RunSummary & { ready?: number }): string {
  if (status !== 'waiting') return statusName(status);
  if (waitingFor === 'start') return 'waiting for its start time';
  if (waitingFor === 'message') return 'paused for a message';
  if (waitingFor === 'approval') return 'waiting for a person';
  if (waitingFor === 'calls') return 'waiting on a tool call';
  if (waitingFor !== 'results') return `waiting for the ${waitingFor}`;
  const count = wait?.results ?? 0;
  if (ready > 0 && ready < count) return `waiting for ${formatInteger(count - ready)} of ${formatInteger(count)}`;
  return `waiting for ${wait?.until === 'any' && count > 1 ? 'any of ' : ''}${plural(count, 'result')}`;
}
