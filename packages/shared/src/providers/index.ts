export * from './prices.ts';
export * from './status.ts';
export * from './throttle.ts';
