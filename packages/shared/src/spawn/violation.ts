import type { SpawnRequest } from './request.ts';
import type { SpawnArgs } from './schema.ts';

export type ParameterName = keyof SpawnArgs;

export interface Violation {
  status: 'forbidden' | 'error';
  code: string;
  error: string;
  /** The nearest call that passes this rule. */
  fix?: SpawnArgs;
}

export type SpawnRule = (request: SpawnRequest) => Violation | false | undefined;

export const invalidSpawn = (code: string, error: string, fix?: SpawnArgs): Violation => ({
  status: 'error',
  code,
  error,
  fix,
});
export const forbiddenSpawn = (code: string, error: string, fix?: SpawnArgs): Violation => ({
  status: 'forbidden',
  code,
  error,
  fix,
});

/** A parameter at its default value is as good as absent. */
const DEFAULTS: Partial<SpawnArgs> = { runtime: 'subagent', mode: 'run', context: 'isolated', sandbox: 'inherit' };

export function isSet(args: SpawnArgs, name: ParameterName): boolean {
  if (name === 'expectsCompletionMessage') return args[name] === false;
  if (name === 'placement') return args.placement?.kind === 'profile';
  return args[name] !== undefined && args[name] !== false && args[name] !== DEFAULTS[name];
}

export const setAmong = (args: SpawnArgs, names: ParameterName[]): ParameterName[] =>
  names.filter((name) => isSet(args, name));

export const WORKTREE: ParameterName[] = ['worktree', 'worktreeName', 'worktreeBaseRef', 'worktreeCarryChanges'];
export const LOCATION: ParameterName[] = ['cwd', 'projectId', 'projectGitUrl'];
