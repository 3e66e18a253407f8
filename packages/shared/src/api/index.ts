export * from './commands.ts';
export * from './deliver-to.ts';
export * from './issues.ts';
export * from './metadata.ts';
export * from './refusal.ts';
export * from './requests.ts';
export * from './views.ts';
