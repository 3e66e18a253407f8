export type { Job } from 'bullmq';
export type { Consumer, MemoryBudget } from './agenda.ts';
export { Claim, ClaimLost } from './claim.ts';
export type { Envelope } from './events.ts';
export type { ChildIds, Page } from './indexes.ts';
export { heapShare } from './memory.ts';
export { hashToken, type TokenRecord } from './principals.ts';
export type { Permit } from './providers.ts';
export { Store } from './store.ts';
