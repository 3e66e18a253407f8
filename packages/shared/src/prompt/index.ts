export * from './blocks.ts';
export * from './context.ts';
export * from './results.ts';
export * from './set-aside.ts';
export * from './system.ts';
