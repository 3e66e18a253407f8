export * from './queries.ts';
export * from './run-search.ts';
export * from './usage-sums.ts';
export * from './words.ts';
