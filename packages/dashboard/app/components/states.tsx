import type { RunSummary } from '@brood/shared';
import type { ComponentChildren } from 'preact';
import { statusText } from '../data/format.ts';
import { Icon } from './icon.tsx';

export const ErrorMessage = ({ error }: { error: Error | string | undefined }) =>
  error ? (
    <p class="problem" role="alert">
      <Icon name="alert" />
      {typeof error === 'string' ? error : error.message}
    </p>
  ) : null;

export const Empty = ({ title, children }: { title: string; children?: ComponentChildren }) => (
  <div class="empty">
    <p class="empty-title">{title}</p>
    {children && <p>{children}</p>}
  </div>
);

/** Shown until data has loaded, or if loading failed. */
export const Loading = ({ error }: { error?: Error }) => (
  <div class="empty">{error ? <ErrorMessage error={error} /> : <p class="loading">Loading…</p>}</div>
);

export const Status = ({ run }: { run: RunSummary }) => (
  <span class={`status ${run.status}`}>
    <Icon name={run.status} />
    <span>{statusText(run)}</span>
  </span>
);
