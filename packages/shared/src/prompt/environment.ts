import type { Actor } from '../policy/actor.ts';
import { isSandboxed } from '../policy/actor.ts';
import { isReadOnly } from '../policy/tools.ts';
import { createdWorktree } from '../records/session.ts';
import { abridge } from '../text.ts';

const MAX_STATUS_LINES = 20;
const MAX_STATUS_LINE_CHARS = 200;
const FILE_TOOLS = ['read', 'write', 'edit', 'ls', 'grep', 'glob', 'exec'];
const READ_ONLY_GIT =
  'Git is read-only here, since you have only a subfolder of the repository: you cannot commit or merge, and files outside it look deleted. Take a branch with: git diff --binary HEAD...BRANCH -- . | git apply. Leave what that cannot apply, and changes outside your folder, for the user to merge, and say so.';

export interface EnvironmentFacts {
  now: number;
  cwd: string;
  system: string;
  tools: ReadonlySet<string>;
  /** The output of `git status --short --branch`. */
  gitStatus?: string;
  /** Its sandbox has only a subfolder of the repository, and so cannot write to the git folder. */
  isGitReadOnly?: boolean;
}

function describeNetwork(actor: Actor): string {
  const { agent, session } = actor;
  if (session.machineOf) return "whatever this machine's operator allows";
  const { network } = agent.sandbox;
  if (!isSandboxed(actor) || network === true) return 'open';
  return network && network.allow.length > 0 ? `only ${network.allow.join(', ')}` : 'none, so use what is installed';
}

function describeGit({ session }: Actor, status: string | undefined): string | undefined {
  const checkout = createdWorktree(session)?.checkout;
  if (checkout)
    return `Git: a worktree of your own, on the branch ${checkout.branch}, from ${checkout.base.slice(0, 12)}. Stay on it. What you leave uncommitted is committed for you.${checkout.hasDependencies ? ' Its dependencies are installed: do not reinstall them.' : ''}`;
  if (!status) return undefined;
  const lines = status.trimEnd().split('\n');
  const shown = lines.slice(0, MAX_STATUS_LINES).map((line) => abridge(line, MAX_STATUS_LINE_CHARS));
  const rest = lines.length > shown.length ? ' and more' : lines.length === 1 ? ', clean' : '';
  return `Git status at the start: ${JSON.stringify(shown)}${rest}`;
}

/** Paths and file names are quoted, since they may hold any text. */
export function describeEnvironment(actor: Actor, facts: EnvironmentFacts): string {
  const { now, cwd, system, tools, gitStatus, isGitReadOnly } = facts;
  const hasFiles = FILE_TOOLS.some((tool) => tools.has(tool));
  const access = isReadOnly(actor.agent, actor.session) ? ', read-only' : '';
  return [
    'Your environment:',
    `Date: ${new Date(now).toISOString().slice(0, 10)} (UTC)`,
    hasFiles && `Folder: ${JSON.stringify(cwd)}${access}`,
    hasFiles && describeGit(actor, gitStatus),
    isGitReadOnly && READ_ONLY_GIT,
    tools.has('exec') && `System: ${system}${isSandboxed(actor) && !actor.session.machineOf ? ', in a sandbox' : ''}`,
    (tools.has('exec') || tools.has('web_fetch')) && `Network: ${describeNetwork(actor)}`,
    'End of environment.',
  ]
    .filter(Boolean)
    .join('\n');
}
