import type { RunStatus } from '@brood/shared';

const RING = 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2';

const PATHS = {
  queued: RING,
  running: 'M8 2a6 6 0 1 1-6 6',
  waiting: `${RING}M8 5v3.2l2 1.2`,
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.8`,
  failed: `${RING}M6 6l4 4M10 6l-4 4`,
  timeout: `${RING}M8 5v3.4M8 11h.01`,
  cancelled: `${RING}M3.8 12.2l8.4-8.4`,
  chevron: 'M6 4l4 4-4 4',
  plus: 'M8 3v10M3 8h10',
  list: 'M2.5 4h11M2.5 8h11M2.5 12h7',
  inbox: 'M2 9l2-6h8l2 6v4H2zM2 9h3.5l1 1.8h3l1-1.8H14',
  menu: 'M2.5 4h11M2.5 8h11M2.5 12h11',
  pulse: 'M1.5 8h3l2-5 3 10 2-5h3',
  theme: `${RING}v12M8 5h5M8 8h6M8 11h5`,
  leave: 'M6 2.5H3v11h3M10.5 5l3 3-3 3M13.5 8H6.5',
  close: 'M4 4l8 8M12 4l-8 8',
  check: 'M3.5 8.5l3 3 6-7',
  reply: 'M6 4L3 7l3 3M3 7h6.5a3 3 0 0 1 3 3v2',
  stop: 'M4.5 4.5h7v7h-7z',
  attach: 'M13 7.5l-5 5a3.2 3.2 0 0 1-4.5-4.5l5.2-5.2a2.1 2.1 0 0 1 3 3L6.6 10.9a1 1 0 0 1-1.5-1.5L9.5 5',
  bars: 'M3.5 13.5v-5M8 13.5v-11M12.5 13.5v-8',
  calendar: 'M2.5 3.5h11v10h-11zM2.5 6.5h11M5.5 2v2.5M10.5 2v2.5',
  edit: 'M2.5 13.5l.8-3.3L11 2.5 13.5 5l-7.7 7.7zM9.3 4.2l2.5 2.5',
  person: 'M8 2.5a2.7 2.7 0 1 0 0 5.4 2.7 2.7 0 0 0 0-5.4M2.8 13.5c.5-4.4 9.9-4.4 10.4 0',
  trash: 'M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9',
  alert: 'M8 2.5l6 11H2zM8 7v2.5M8 11.5h.01',
} satisfies Record<RunStatus, string> & Record<string, string>;

export type IconName = keyof typeof PATHS;

/** Without a label it is decoration. */
export const Icon = ({ name, label }: { name: IconName; label?: string }) => (
  <svg class={`icon icon-${name}`} viewBox="0 0 16 16" role="img" aria-label={label} aria-hidden={!label}>
    {label && <title>{label}</title>}
    <path d={PATHS[name]} />
  </svg>
);

export const IconButton = ({ name, label, onClick }: { name: IconName; label: string; onClick(): void }) => (
  <button type="button" class="quiet square" aria-label={label} title={label} onClick={onClick}>
    <Icon name={name} />
  </button>
);
