import type { PermissionOption, RequestPermissionOutcome, ToolKind } from '@agentclientprotocol/sdk/unstable';
import type { PermissionMode } from '@brood/shared';

const READING: ToolKind[] = ['read', 'search'];

const offered = (options: PermissionOption[], wanted: PermissionOption['kind']) =>
  options.find((option) => option.kind === wanted);

/** The option that allows a call. A harness saves an "always" in its user's settings, so that is a last resort. */
export const allowingOption = (mode: PermissionMode, options: PermissionOption[]): PermissionOption | undefined =>
  offered(options, 'allow_once') ?? (mode === 'approve-all' ? offered(options, 'allow_always') : undefined);

export const refusingOption = (options: PermissionOption[]): PermissionOption | undefined =>
  offered(options, 'reject_once');

export function ruleFor(mode: PermissionMode, kind: ToolKind): 'allow' | 'ask' | 'refuse' {
  if (mode === 'deny-all') return 'refuse';
  if (mode === 'approve-all' || READING.includes(kind)) return 'allow';
  return mode === 'ask' ? 'ask' : 'refuse';
}

export const outcomeWith = (option?: PermissionOption): { outcome: RequestPermissionOutcome } => ({
  outcome: option ? { outcome: 'selected', optionId: option.optionId } : { outcome: 'cancelled' },
});
