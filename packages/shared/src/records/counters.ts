// Names of the per-session counters that enforce the caps on children.
export const CHILDREN_COUNTER = 'children';
export const groupCounters = (groupId: string) => ({ open: `open:${groupId}`, total: `total:${groupId}` });
