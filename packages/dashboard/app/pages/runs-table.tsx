import type { RunSummary } from '@brood/shared';
import { Status } from '../components/states.tsx';
import { now } from '../data/clock.ts';
import { dollars, duration, formatCompact, fullTime, runTitle, shortTime } from '../data/format.ts';
import { sessionLink } from '../data/route.ts';
import { mayControl } from '../data/self.ts';
import { Delivery } from '../tasks/delivery.tsx';

interface Selectable {
  isSelected(run: RunSummary): boolean;
  onSelect(runs: RunSummary[], selected: boolean): void;
}

function reasonOf({ error, retriedBy, wait, deliveryError }: RunSummary): string {
  const delivery = deliveryError && `Delivery: ${deliveryError}`;
  return [retriedBy && 'Retried', error, wait?.reason, delivery].filter(Boolean).join(' · ');
}

function Checkbox({ label, runs, isSelected, onSelect }: Selectable & { label: string; runs: RunSummary[] }) {
  const checked = runs.every(isSelected);
  return (
    <label>
      <input
        type="checkbox"
        aria-label={label}
        checked={checked}
        indeterminate={!checked && runs.some(isSelected)}
        onChange={() => onSelect(runs, !checked)}
      />
    </label>
  );
}

export function RunsTable({ runs, ...selectable }: Selectable & { runs: RunSummary[] }) {
  const controlled = runs.filter(mayControl);
  return (
    <table class="grid" aria-label="Runs">
      <thead>
        <tr>
          {controlled.length > 0 && (
            <td class="check">
              <Checkbox label="Select this page" runs={controlled} {...selectable} />
            </td>
          )}
          <th class="fill">Task</th>
          <th>Status</th>
          <th>Delivery</th>
          <th class="spare">Principal</th>
          <th class="spare">Agent</th>
          <th>Admitted</th>
          <th class="right optional">Time</th>
          <th class="right optional">Tokens</th>
          <th class="right optional">Cost</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr key={run.runId}>
            {controlled.length > 0 && (
              <td class="check">
                {mayControl(run) && <Checkbox label={`Select ${runTitle(run)}`} runs={[run]} {...selectable} />}
              </td>
            )}
            <td class="fill">
              <a href={sessionLink(run.sessionKey, run.runId)} title={run.task}>
                {runTitle(run)}
              </a>
              <p class="detail" title={reasonOf(run)}>
                {reasonOf(run)}
              </p>
            </td>
            <td>
              <Status run={run} />
            </td>
            <td>
              <Delivery run={run} />
            </td>
            <td class="spare">{run.principal}</td>
            <td class="spare">{run.agentId}</td>
            <td class="muted" title={fullTime(run.createdAt)}>
              {shortTime(run.createdAt)}
            </td>
            <td class="right optional">{duration((run.endedAt ?? now.value) - run.createdAt)}</td>
            <td class="right optional">{formatCompact(run.usage.totalTokens)}</td>
            <td class="right optional">{dollars(run.usage.usd)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
