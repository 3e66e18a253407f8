// Makes a new or restored checkout ready to run: its dependencies, and then the set-up command.
import { readLayers, toolOptionsOf } from '@brood/machines';
import { type ServiceContext, writtenSecretsFolder } from '@brood/service';
import { agentOf, isSandboxed, type Session } from '@brood/shared';
import { checkoutOf } from './checkouts.ts';
import { shareDependencies } from './dependencies/share-dependencies.ts';
import type { Worktree } from './git/index.ts';
import { withIncludedSecrets } from './included-secrets.ts';
import { setUp } from './setup.ts';

/** How soon a cancel stops the work. */
const CHECK_EVERY_MS = 250;

/** They are kept in the session's record. */
const MAX_WITHHELD = 20;

const isWanted = (session: Session | undefined): boolean =>
  session?.worktree !== undefined &&
  (session.turns.length > 0 ||
    ('order' in session.worktree && session.worktree.order === 'restore' && !session.remainsOf));

/** Gives its record. Undefined if it stopped early, because the runs that waited for the checkout have been cancelled. */
export async function prepareCheckout(
  context: ServiceContext,
  sessionKey: string,
  checkout: Worktree,
  claimLost: AbortSignal,
): Promise<Worktree | undefined> {
  const cancel = new AbortController();
  const check = async () => isWanted(await context.store.records.session(sessionKey)) || cancel.abort();
  // A read that fails is made again by the next check.
  const timer = setInterval(() => check().catch(() => {}), CHECK_EVERY_MS);
  try {
    const session = await context.store.records.session(sessionKey);
    if (!session) return undefined;
    const { withheld, secrets } = await prepare(
      context,
      session,
      checkout,
      AbortSignal.any([claimLost, cancel.signal]),
    );
    const { overlays = [], copies = [] } = readLayers(checkout.path)?.dependencies ?? {};
    return {
      ...checkout,
      secrets,
      hasDependencies: overlays.length + copies.length > 0 || undefined,
      withheld: withheld.length > 0 ? withheld.slice(0, MAX_WITHHELD) : undefined,
    };
  } catch (error) {
    if (cancel.signal.aborted) return undefined;
    throw error;
  } finally {
    clearInterval(timer);
  }
}

/** Returns the secret files that the checkout did not get, and how its sandbox tells which to hide. */
async function prepare(context: ServiceContext, session: Session, checkout: Worktree, signal: AbortSignal) {
  const { config, store, secretPaths } = context;
  const { worktree, turns } = session;
  const agent = agentOf(config, session.agentId);
  // Set-up runs scripts that a guest may have written, so it gets no more caches than that guest's commands.
  const isTenants = checkout.guestId !== undefined;
  const tools = toolOptionsOf(config, agent, { withCaches: !isTenants, isTenants });
  const run = turns[0] && (await store.records.run(turns[0].runId));
  const hasSandbox = run
    ? isSandboxed({ config, agent, session, authority: run.spec.authority })
    : agent.sandbox.mode !== 'off';
  const isPlaced = session.placement !== undefined || session.machineOf !== undefined;

  // Only the checkout's own files travel to a placed machine, and this host's dependencies may not run there.
  if (!isPlaced) {
    const source = worktree?.status === 'requested' ? worktree.request.source : undefined;
    const parentKey = source && 'cwd' in source ? source.worktreeOf : undefined;
    await shareDependencies(checkout, {
      wanted: config.worktrees.dependencies,
      parent: parentKey ? checkoutOf(await store.records.session(parentKey)) : undefined,
      isSandboxed: hasSandbox,
      secretPaths,
      tools,
      signal,
    });
  }

  let offset = 0;
  const onOutput = (text: string) => {
    if (run) store.events.emitText(run, { type: 'setup', text, offset });
    offset += text.length;
  };
  const named = { forRuns: agent.sandbox.allowSecretFiles, forSetup: config.worktrees.setupSecretFiles };
  const withheld = await withIncludedSecrets(checkout, named, async () => {
    if (worktree?.setup)
      await setUp(context, checkout, { setup: worktree.setup, tools, sandbox: agent.sandbox, signal, onOutput });
  });
  const written = { folder: writtenSecretsFolder(context.dataDir), owner: checkout.path };
  return {
    withheld,
    secrets: isPlaced || (hasSandbox && !session.harness) ? { allow: named.forRuns, written } : undefined,
  };
}
