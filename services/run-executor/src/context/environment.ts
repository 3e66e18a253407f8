// Tells the model where it is. This goes in a message, since siblings must share their system prompt to share a cache.
import { hash } from 'node:crypto';
import { isWithin, runCommand } from '@brood/machines';
import {
  createdWorktree,
  describeEnvironment,
  isSandboxed,
  isSummary,
  runtimeEntries,
  sinceRestart,
} from '@brood/shared';
import { LRUCache } from 'lru-cache';
import type { TurnTools } from '../tools/call.ts';
import type { MachineSource } from '../tools/machine/turn-machine.ts';
import type { Turn } from '../turn/turn.ts';
import { foldersOf } from './folders.ts';

const GIT_STATUS = 'git --no-optional-locks -c core.fsmonitor=false -c color.status=false status --short --branch';
const STATUS_TIMEOUT_MS = 2000;
/** Turns that start in one folder share a status for this long, or for so many times what it took to get. */
const STATUS_TTL = { minMs: 2000, timesDuration: 20 };

const statuses = new LRUCache<string, Promise<string | undefined>>({ max: 256, ttl: STATUS_TIMEOUT_MS });

/** Git runs as one of the session's own commands, since a repository's configuration can name programs. */
function gitStatus(key: string, source: MachineSource, onlyHere: boolean): Promise<string | undefined> {
  const known = statuses.get(key);
  if (known) return known;
  const startedAt = performance.now();
  const machine = source.open(true);
  const status = runCommand(machine, {
    command: onlyHere ? `${GIT_STATUS} .` : GIT_STATUS,
    timeoutMs: STATUS_TIMEOUT_MS,
  })
    .then(({ output, outcome }) => (outcome.status === 'exited' && outcome.exitCode === 0 ? output : undefined))
    .catch(() => undefined)
    .finally(() => {
      void machine.close();
      const ttl = Math.max(STATUS_TTL.minMs, Math.ceil(performance.now() - startedAt) * STATUS_TTL.timesDuration);
      statuses.set(key, status, { ttl });
    });
  statuses.set(key, status);
  return status;
}

/** Adds the description to the transcript, unless the context has one that still holds. */
export async function updateEnvironment(
  turn: Turn,
  { toolbox: { names }, machine: { source } }: TurnTools,
): Promise<void> {
  const { actor, session, context } = turn;
  const facts = { now: turn.store.now(), cwd: source.cwd, system: source.system, tools: names };
  const environmentId = hash('sha256', describeEnvironment(actor, facts), 'base64url').slice(0, 8);
  const known = runtimeEntries(context).findLast((entry) => entry.environmentId)?.environmentId;
  if (known === environmentId) return;

  const wantsStatus = names.has('exec') && !createdWorktree(session);
  const folders = wantsStatus ? foldersOf(actor, turn.executor.dataDir) : undefined;
  const top = folders?.inRepository[0];
  const isGitReadOnly = Boolean(top && !isWithin(folders.root, top) && isSandboxed(actor));
  const key = JSON.stringify([actor.agent.id, actor.authority.principal.id, session.place?.root, source.cwd]);
  const status = top ? await gitStatus(key, source, isGitReadOnly) : undefined;
  const text = describeEnvironment(actor, { ...facts, gitStatus: status, isGitReadOnly });
  const leads = !known && !context.some(isSummary) && sinceRestart(context).every(({ role }) => role === 'user');
  turn.append({ role: 'user', kind: 'runtime', text, environmentId, leads: leads || undefined });
}
