import { realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { entryAt, readSmallFile, within } from '@brood/git';
import { localMachine, type Outcome, type ToolOptions } from '@brood/machines';
import { type ServiceContext, writtenSecretsFolder } from '@brood/service';
import type { Agent, WorktreeSetup } from '@brood/shared';
import type { Worktree } from './git/index.ts';
import { guestWithRoom } from './guests.ts';

const SCRIPT = join('.brood', 'worktree-setup.sh');
const MAX_OUTPUT_CHARS = 2000;
const RELAY_EVERY_MS = 200;
/** A guest may have written the scripts that set-up runs, so they must not reach this host or its private networks. */
const PUBLIC_HOSTS = { allow: ['*'] };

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

export interface SetupOptions {
  setup: WorktreeSetup;
  tools: ToolOptions;
  sandbox: Agent['sandbox'];
  signal: AbortSignal;
  /** Gets what the command prints, as it comes. Of a flood, it gets the end. */
  onOutput(text: string): void;
}

/** Runs the set-up command in a new checkout: sandboxed, but with the network. Throws, with the end of its output, if that fails. */
export async function setUp(context: ServiceContext, checkout: Worktree, options: SetupOptions): Promise<void> {
  const { config, secretPaths } = context;
  const { setup, tools, signal, onOutput } = options;
  const command = setup === 'script' ? await scriptOf(context, checkout) : setup.command;
  if (!command) return;
  const { path: root, origin, readable, writable, guestId } = checkout;
  // A project may be one folder of its repository, and the child may start in yet another.
  const folder = typeof setup === 'object' && within(origin, await realpath(setup.projectPath));
  const cwd = join(root, folder || '');
  const { setupTimeoutSeconds: seconds } = config.worktrees;
  const { network, limits } = options.sandbox;
  // Set-up is there to download. Where the operator has listed hosts, the list holds for it too.
  const isGuests = guestId !== undefined;
  const sandbox = { network: network || (isGuests ? PUBLIC_HOSTS : true), tools, limits, lowPriority: isGuests };
  const secrets = {
    allow: [...options.sandbox.allowSecretFiles, ...config.worktrees.setupSecretFiles],
    written: { folder: writtenSecretsFolder(context.dataDir), owner: root },
  };
  const machine = localMachine({
    root,
    cwd,
    readable,
    writable,
    hidden: secretPaths,
    secrets,
    sandbox,
    quota: isGuests ? (await guestWithRoom(context, guestId)).quota : undefined,
    isWorktree: true,
  });

  // The command itself is the admin's to see, and may hold a secret.
  onOutput('Setting up the worktree\n');
  let lastOutput = '';
  let outcome: Outcome | undefined;
  try {
    const started = await machine.start({ command, timeoutMs: seconds * 1000, signal });
    while (!outcome) {
      await Promise.race([started.ended, sleep(RELAY_EVERY_MS)]);
      const collected = started.collect();
      outcome = collected.outcome;
      lastOutput = (lastOutput + collected.output).slice(-MAX_OUTPUT_CHARS);
      if (collected.output) onOutput(collected.output.slice(-MAX_OUTPUT_CHARS).toWellFormed());
    }
  } finally {
    await machine.close();
  }
  signal.throwIfAborted();
  if (outcome.status === 'exited' && outcome.exitCode === 0) return;
  const how = outcome.status === 'exited' ? `exited with ${outcome.exitCode}` : `did not finish within ${seconds} s`;
  throw new Error(`Its set-up ${how}: ${lastOutput.trim()}`);
}
