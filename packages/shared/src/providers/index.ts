export * from './status.ts';
export * from './throttle.ts';
