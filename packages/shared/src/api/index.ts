export * from './commands.ts';
export * from './fleet.ts';
export * from './lossy-json.ts';
export * from './metadata.ts';
export * from './requests.ts';
export * from './schedules.ts';
export * from './views.ts';
export * from './worktrees.ts';
