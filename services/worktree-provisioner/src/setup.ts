import { realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { localMachine, runCommand } from '@brood/machines';
import type { ServiceContext } from '@brood/service';
import type { WorktreeSetup } from '@brood/shared';
import { entryAt, readSmallFile, within } from './git/files.ts';
import type { Worktree } from './git/index.ts';

const SCRIPT = join('.brood', 'worktree-setup.sh');
const MAX_OUTPUT_CHARS = 2000;

/**
 * Read from the user's own checkout, never from a worktree, where a child may have written it. A session that works in
 * a folder is kept out of the `.brood` at its top, but not out of one further down, or of where a link leads.
 */
async function scriptOf({ config, store }: ServiceContext, { origin }: Worktree): Promise<string | undefined> {
  const path = join(origin, SCRIPT);
  const refusal = (why: string) =>
    new Error(
      `${SCRIPT} is not run, since a child could have written it: ${why}. Instead, register the project with a set-up command.`,
    );
  for (const step of [dirname(path), path]) {
    if ((await entryAt(step))?.isSymbolicLink()) throw refusal(`${step} is a symbolic link`);
  }
  const script = await readSmallFile(path);
  if (script === undefined) return undefined;
  const workspaces = [...config.agents.values()].map(({ workspace }) => workspace);
  const projects = (await store.records.projects(config)).map((project) => project.path);
  for (const folder of [...workspaces, ...projects]) {
    if (within(await realpath(folder).catch(() => folder), origin)) throw refusal(`${origin} lies inside ${folder}`);
  }
  return script.replaceAll('\r\n', '\n');
}

/** Runs the set-up command in a new checkout: sandboxed, but with the network. Throws, with the end of its output, if that fails. */
export async function setUp(
  context: ServiceContext,
  checkout: Worktree,
  setup: WorktreeSetup | undefined,
  signal: AbortSignal,
): Promise<void> {
  const { config, secretPaths } = context;
  const command = setup === 'script' ? await scriptOf(context, checkout) : setup?.command;
  if (!command) return;
  const { path: root, origin, readable, writable } = checkout;
  // A project may be one folder of its repository, and the child may start in yet another.
  const folder = typeof setup === 'object' && within(origin, await realpath(setup.projectPath));
  const cwd = join(root, folder || '');
  const { setupTimeoutSeconds: seconds } = config.worktrees;
  const machine = localMachine({ root, cwd, readable, writable, hidden: secretPaths, sandbox: { network: true } });
  const { output, outcome } = await runCommand(machine, { command, timeoutMs: seconds * 1000, signal }).finally(() =>
    machine.close(),
  );
  if (outcome.status === 'exited' && outcome.exitCode === 0) return;
  const how = outcome.status === 'exited' ? `exited with ${outcome.exitCode}` : `did not finish within ${seconds} s`;
  throw new Error(`Its set-up ${how}: ${output.slice(-MAX_OUTPUT_CHARS).trim()}`);
}
