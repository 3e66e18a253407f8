import { signal } from '@preact/signals';
import type { ComponentChildren } from 'preact';
import { inboxCount } from '../data/approvals.ts';
import { formatInteger } from '../data/format.ts';
import { useTitle } from '../data/hooks.ts';
import { IconButton } from './icon.tsx';

/** On a narrow screen the sidebar is a drawer. */
export const drawerOpen = signal(false);
matchMedia('(width < 760px)').addEventListener('change', () => (drawerOpen.value = false));

export const InboxCount = () =>
  inboxCount.value > 0 ? (
    <span class="count" title="Waiting for a person">
      {formatInteger(inboxCount.value)}
    </span>
  ) : null;

interface PageHeaderProps {
  title: string;
  facts?: ComponentChildren;
  children?: ComponentChildren;
}

export function PageHeader({ title, facts, children }: PageHeaderProps) {
  useTitle(title, inboxCount.value);
  return (
    <header class="page-header">
      <span class="drawer-only">
        <IconButton name="menu" label="Open the sidebar" onClick={() => (drawerOpen.value = true)} />
        <InboxCount />
      </span>
      <div class="page-title">
        <h1 title={title}>{title}</h1>
        {facts && <p class="facts">{facts}</p>}
      </div>
      {children}
    </header>
  );
}

interface SegmentedControlProps<Value> {
  label: string;
  options: [Value, string][];
  value: Value;
  onChange(value: Value): void;
}

/** A row of buttons, one of them pressed. */
export const SegmentedControl = <Value,>({ label, options, value, onChange }: SegmentedControlProps<Value>) => (
  <fieldset class="choice" aria-label={label}>
    {options.map(([option, text]) => (
      <button key={text} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
        {text}
      </button>
    ))}
  </fieldset>
);

export const Stat = ({ name, children }: { name: string; children: ComponentChildren }) => (
  <div>
    <dt>{name}</dt>
    <dd>{children}</dd>
  </div>
);
