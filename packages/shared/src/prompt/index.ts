export * from './blocks.ts';
export * from './context.ts';
export * from './environment.ts';
export * from './media-plan.ts';
export * from './pruned-output.ts';
export * from './results.ts';
export * from './system.ts';
