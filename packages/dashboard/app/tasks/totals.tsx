import type { RunView, TreeUsage } from '@brood/shared';
import { Stat } from '../components/page.tsx';
import { dollars, duration, formatCompact, formatInteger } from '../data/format.ts';
import { useResource } from '../data/hooks.ts';
import type { TimedRun } from '../data/live-session.ts';
import type { Tree } from './run-trees.ts';

const LEDGER_REFRESH_MS = 1000;
const NEARLY_SPENT = 0.8;

interface UsageMeterProps {
  name: string;
  used: number;
  unknown: number | undefined;
  cap: number | undefined;
  format(value: number): string;
}

const UsageMeter = ({ name, used, unknown = 0, cap, format }: UsageMeterProps) => (
  <Stat name={name}>
    {format(used)}
    {cap !== undefined && <span class="muted"> of {format(cap)}</span>}
    {cap !== undefined && (
      <span class="meter">
        <span
          class={used + unknown > cap * NEARLY_SPENT ? 'waiting' : 'running'}
          style={{ width: `${(100 * used) / cap}%` }}
        />
        <span class="queued" style={{ width: `${(100 * unknown) / cap}%` }} />
      </span>
    )}
  </Stat>
);

export const unknownUse = ({ unknownTokens, unknownUsd }: TreeUsage): string =>
  `${formatCompact(unknownTokens)} tokens${unknownUsd > 0 ? ` and ${dollars(unknownUsd)}` : ''}`;

export function Totals({ tree: { own }, runs, span }: { tree: Tree; runs: TimedRun[]; span: number }) {
  // The ledger also counts runs that are not shown, but comes a little later.
  const everyMs = runs.some(({ endedAt }) => !endedAt) ? LEDGER_REFRESH_MS : undefined;
  const ledger = useResource<RunView>(own?.budget && `/runs/${own.runId}`, { everyMs }).data?.treeUsage;
  const used = (field: 'totalTokens' | 'usd') =>
    Math.max(
      ledger?.[field] ?? 0,
      runs.reduce((sum, { usage }) => sum + usage[field], 0),
    );
  const { tokens, usd } = own?.budget ?? {};
  return (
    <div class="totals">
      <dl class="stats">
        <Stat name="Runs">{formatInteger(runs.length)}</Stat>
        <Stat name="Elapsed">{duration(span)}</Stat>
        <UsageMeter
          name="Tokens"
          used={used('totalTokens')}
          unknown={ledger?.unknownTokens}
          cap={tokens}
          format={formatCompact}
        />
        <UsageMeter name="Cost" used={used('usd')} unknown={ledger?.unknownUsd} cap={usd} format={dollars} />
      </dl>
      {ledger && ledger.unknownTokens > 0 && (
        <p class="muted">
          The budget is also charged {unknownUse(ledger)}: the most that calls which were cut off could have used.
        </p>
      )}
    </div>
  );
}
