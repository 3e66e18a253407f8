export * from './access.ts';
export * from './acting.ts';
export * from './actor.ts';
export * from './ask.ts';
export * from './grants.ts';
export * from './tools.ts';
export * from './visibility.ts';
