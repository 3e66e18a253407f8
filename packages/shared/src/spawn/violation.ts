import type { SpawnRequest } from './request.ts';
import type { SpawnArgs } from './schema.ts';

export type Name = keyof SpawnArgs;

export interface Objection {
  status: 'forbidden' | 'error';
  code: string;
  error: string;
  /** The nearest call that this rule has nothing against. */
  fix?: SpawnArgs;
}

export type Rule = (request: SpawnRequest) => Objection | false | undefined;

export const wrong = (code: string, error: string, fix?: SpawnArgs): Objection => ({
  status: 'error',
  code,
  error,
  fix,
});
export const barred = (code: string, error: string, fix?: SpawnArgs): Objection => ({
  status: 'forbidden',
  code,
  error,
  fix,
});

/** A parameter at its default value is as good as absent. */
const DEFAULTS: Partial<SpawnArgs> = { runtime: 'subagent', mode: 'run', context: 'isolated', sandbox: 'inherit' };

export function isSet(args: SpawnArgs, name: Name): boolean {
  if (name === 'expectsCompletionMessage') return args[name] === false;
  if (name === 'placement') return args.placement?.kind === 'profile';
  return args[name] !== undefined && args[name] !== false && args[name] !== DEFAULTS[name];
}

export const setAmong = (args: SpawnArgs, names: Name[]): Name[] => names.filter((name) => isSet(args, name));

export const WORKTREE: Name[] = ['worktree', 'worktreeName', 'worktreeBaseRef'];
export const LOCATION: Name[] = ['cwd', 'projectId', 'projectGitUrl'];
