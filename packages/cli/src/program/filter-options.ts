import { type Command, InvalidArgumentError, Option } from 'commander';
import { UNIT_MS } from '../start-time.ts';

/** Reads a time ago. Anything else is left for the gateway to validate. */
export function time(text: string): string | number {
  const [, count, unit] = /^(\d{1,5})([smhd])$/.exec(text) ?? [];
  return unit ? Math.max(Date.now() - Number(count) * (UNIT_MS[unit] ?? 0), 0) : text;
}

function keyAndValue(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ''] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (key === undefined) throw new InvalidArgumentError('Use KEY=VALUE, such as ticket=4711.');
  if (Object.hasOwn(earlier, key)) throw new InvalidArgumentError('Give each key once.');
  return { ...earlier, [key]: value };
}

export const withUsageFilters = (command: Command): Command =>
  command
    .option('-a, --agent <id>', "only this agent's")
    .option('--principal <name>', "only this principal's")
    .option('-m, --model <ref>', 'only on this provider/model')
    .option('--since <time>', 'from a date, an ISO time, or a time ago such as 90m or 7d', time)
    .option('--until <time>', 'before such a time', time);

export const withRunFilters = (command: Command): Command =>
  withUsageFilters(command)
    .option('-q, --search <words>', 'only with all these words in the label, task or result')
    .option('--metadata <key=value>', 'only with this metadata; may be repeated', keyAndValue)
    .option('--key <key>', 'only with this idempotency key')
    .addOption(
      new Option('--delivery <status>', 'only with this delivery status').choices([
        'not_required',
        'pending',
        'stuck',
        'delivered',
        'failed',
      ]),
    )
    .option('--tree <run>', "only those in this run's tree");
