import { execFile } from 'node:child_process';
import { statSync } from 'node:fs';
import { promisify } from 'node:util';
import { sandboxProblem } from '@brood/machines';
import type { Config } from '@brood/shared';
import { CHECK_TIMEOUT_MS, type Finding, findingsOf } from './finding.ts';

export async function checkSandbox(): Promise<Finding[]> {
  const { ok, warn } = findingsOf('sandbox');
  const problem = await sandboxProblem();
  return [problem ? warn('agents can use files, but cannot run sandboxed commands', problem) : ok('bubblewrap works')];
}

export async function checkGit(): Promise<Finding[]> {
  const { ok, warn } = findingsOf('git');
  const git = await promisify(execFile)('git', ['--version'], { timeout: CHECK_TIMEOUT_MS }).catch(() => undefined);
  return [git ? ok(git.stdout.trim()) : warn('git does not run, so worktrees cannot be made', 'Install git.')];
}

export async function checkWorkspaces({ agents }: Config, elsewhere: string[] = []): Promise<Finding[]> {
  const { ok, warn, fail } = findingsOf('workspace');
  return [...new Set([...agents.values()].map(({ workspace }) => workspace))].map((folder) => {
    if (statSync(folder, { throwIfNoEntry: false })?.isDirectory()) return ok(folder);
    if (elsewhere.includes(folder)) return warn(`${folder} is not here, so its runs go to other executors`);
    return fail(`${folder} is not a folder`, "Create it, or change the agent's workspace.");
  });
}
