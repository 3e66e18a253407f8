import { attachmentsFolder, type ServiceContext, storageRefusal } from '@brood/service';
import {
  type Actor,
  admitSpawn,
  authorityOf,
  type Change,
  childAuthority,
  childSettings,
  DAY_MS,
  forbidden,
  invalid,
  isRecord,
  isRefusal,
  LIMITS,
  needsOfSession,
  type OutsideRequester,
  type Principal,
  parseOrRefuse,
  putMedia,
  type Refusal,
  refuse,
  requireScope,
  type Spawner,
  type SpawnReceipt,
  sendToChannel,
  spawnEnvelopeSchema,
  spawnerRefusal,
  type ToolResultReply,
  validateSpawn,
  without,
} from '@brood/shared';
import { outsideActor } from './actors.ts';
import { mediaAmong } from './attachments.ts';
import { bindChild } from './bind-folders.ts';
import { outsideRequester } from './requesters.ts';
import { SpawnLookups } from './spawn-lookups.ts';

export interface Spawn {
  args: unknown;
  /** Sorts the results that are delivered to its requester together. */
  order: number;
}

/** Validates each spawn in turn, and adds the children of those that pass to one commit. */
async function admitAll(
  context: ServiceContext,
  change: Change,
  spawner: Spawner,
  spawns: Spawn[],
  lookups = new SpawnLookups(context),
): Promise<(SpawnReceipt | Refusal)[]> {
  const refusal = spawnerRefusal(spawner);
  if (refusal) return spawns.map(() => refusal);
  const { parent } = spawner;
  // A child takes its model from its parent.
  if (parent) await context.store.needs.require('spawn-admission', needsOfSession(parent.session, parent.run));
  const answers: (SpawnReceipt | Refusal)[] = [];
  for (const { args, order } of spawns) {
    const validated = await validateSpawn(spawner, args, lookups.lookUp);
    if (!('args' in validated)) {
      answers.push(validated);
    } else if (
      validated.args.user &&
      (await context.store.principals.isRevoked(childAuthority(validated).principal.id))
    ) {
      answers.push(forbidden('revoked', "user: that participant's access has been revoked."));
    } else {
      const { principal } = childAuthority(validated);
      const full = validated.args.attachments?.length && (await storageRefusal(context.store, principal, principal.id));
      if (full) {
        answers.push(full);
        continue;
      }
      const files = await mediaAmong(validated.args);
      const receipt = admitSpawn(change, validated, {
        media: files.length > 0 ? files.map(({ media }) => media) : undefined,
        order,
        gatewayUrl: context.gatewayUrl,
        attachmentsFolder: (id) => attachmentsFolder(context.dataDir, id),
      });
      answers.push(receipt);
      const child = change.sessions.get(receipt.childSessionKey)?.after;
      if (child) await bindChild(context.store, change, child, validated);
      if (child) putMedia(change, child, files);
      lookups.countAdmitted(validated);
    }
  }
  return answers;
}

/** `sessions_spawn`, for all the calls of one model reply. */
export async function spawnAs(
  context: ServiceContext,
  change: Change,
  parent: Actor,
  spawns: Spawn[],
  { lookups, attended }: { lookups?: SpawnLookups; attended?: true } = {},
): Promise<ToolResultReply[]> {
  const { config, authority, session, run } = parent;
  const answers = await admitAll(context, change, { config, authority, parent, attended }, spawns, lookups);
  const children = answers.flatMap((answer) => (isRefusal(answer) ? [] : (change.runs.get(answer.runId)?.after ?? [])));
  if (children.length > 0 && run?.state.status === 'running' && !run.state.turn.private) {
    const spawned = () => children.map(({ id, spec }) => ({ runId: id, label: spec.label ?? spec.taskName }));
    if (session.conversation)
      sendToChannel(change, session, 'progress', { runId: run.id, status: 'running', spawned: spawned() });
  }
  return answers.map((result) => ({ result }));
}

const startTimeOf = ({ startAt }: { startAt?: string | number }): number | undefined =>
  typeof startAt === 'string' ? Date.parse(startAt) : startAt;

/** How long the run of an outside spawn would wait for its `startAt`. The body has not been validated yet. */
export function startDelayMs(body: unknown, now: number): number {
  const startAt = spawnEnvelopeSchema.shape.startAt.safeParse(isRecord(body) ? body.startAt : undefined).data;
  return Math.min(Math.max((startTimeOf({ startAt }) ?? 0) - now, 0), LIMITS.startAheadDays * DAY_MS);
}

/** How an outside spawn came to be made. */
type Source = Pick<OutsideRequester, 'idempotencyKey'> & Pick<Spawner, 'scheduleId'>;

async function readOutsideSpawn(
  { store }: ServiceContext,
  principal: Principal,
  body: unknown,
  { idempotencyKey, scheduleId }: Source,
) {
  requireScope(principal, 'operator.sessions.write');
  const envelope = parseOrRefuse(spawnEnvelopeSchema, body);
  const args = without(body as object, Object.keys(spawnEnvelopeSchema.shape));
  const { requesterSessionKey, priority, attended } = envelope;
  const startAt = startTimeOf(envelope);
  if (startAt !== undefined && startAt > store.now() + LIMITS.startAheadDays * DAY_MS)
    refuse(invalid('invalid_request', `startAt: must be at most ${LIMITS.startAheadDays} days from now.`));
  const parent =
    requesterSessionKey === undefined ? undefined : await outsideActor(store, principal, requesterSessionKey);
  const config = parent?.config ?? store.config;
  const outside = outsideRequester(config, principal, envelope, idempotencyKey);
  const spawner: Spawner = {
    config,
    authority: parent?.authority ?? authorityOf(principal),
    parent,
    outside,
    priority,
    attended,
    startAt,
    scheduleId,
  };
  return { spawner, args, envelope };
}

/** A spawn over HTTP or the queue, or a schedule's. */
export async function spawnFromOutside(
  context: ServiceContext,
  change: Change,
  principal: Principal,
  body: unknown,
  source: Source,
): Promise<SpawnReceipt> {
  const { spawner, args, envelope } = await readOutsideSpawn(context, principal, body, source);
  if (spawner.parent) change.relyOnSession(spawner.parent.session);
  const [answer] = (await admitAll(context, change, spawner, [{ args, order: change.now }])) as [
    SpawnReceipt | Refusal,
  ];
  if (!isRefusal(answer)) return answer;
  return refuse({ ...answer, correctedCall: answer.correctedCall && { ...answer.correctedCall, ...envelope } });
}

/** Checks a schedule's spawn as `spawnFromOutside` would now, and creates nothing. */
export async function checkOutsideSpawn(context: ServiceContext, principal: Principal, body: unknown): Promise<void> {
  const { spawner, args } = await readOutsideSpawn(context, principal, body, {});
  const answer = spawnerRefusal(spawner) ?? (await validateSpawn(spawner, args, new SpawnLookups(context).lookUp));
  if (!('args' in answer)) return refuse(answer);
  // A spawn would fall back and say so in its receipt, but nobody reads a tick's.
  if (answer.target && answer.args.runtime !== 'acp' && childSettings(answer, answer.target)?.warning)
    refuse(invalid('unknown_model', `model: ${JSON.stringify(answer.args.model)} is not available.`));
}
