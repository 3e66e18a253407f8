// Creates the child of a spawn that has passed every rule.

import { type Agent, cappedTimeout } from '../config/agents.ts';
import type { Config } from '../config/config.ts';
import { sendToChannel } from '../lifecycle/announcements.ts';
import type { Change } from '../lifecycle/change.ts';
import { openRun, openSession } from '../lifecycle/create.ts';
import { ATTACHMENTS_FILE, putFile } from '../lifecycle/files.ts';
import { type Actor, isRestricted, isSandboxed } from '../policy/actor.ts';
import { spawnAskRules } from '../policy/ask.ts';
import { ceilingFor, layer } from '../policy/tools.ts';
import { type Authority, participantId } from '../records/authority.ts';
import type { Media } from '../records/media.ts';
import type { Requester } from '../records/run-spec.ts';
import type { Lane, ModelSettings, Party, Session } from '../records/session.ts';
import { attachedFiles } from './attachments.ts';
import { capsOn, occupyCaps } from './caps.ts';
import { checkOf, childLocation } from './child-location.ts';
import { childAuthority, childSettings, harnessSettings } from './child-settings.ts';
import { groupOf, type SpawnRequest, wantsFork } from './request.ts';
import { childIsSandboxed } from './rules.ts';
import type { SpawnReceipt } from './schema.ts';

const MINUTE_MS = 60_000;

export const sessionUrl = ({ gateway }: Config, fallbackUrl: string, key: string): string | undefined =>
  gateway.controlUi.enabled
    ? `${(gateway.publicUrl ?? fallbackUrl).replace(/\/$/, '')}/#/sessions/${encodeURIComponent(key)}`
    : undefined;

export const personOf = (authority: Authority): Party => {
  const id = participantId(authority);
  return { type: 'human', id, label: authority.sender?.name ?? id };
};

/** The actor's run, or failing that its session, as the requester of a result. */
export const requesterOf = ({ session, run }: Actor): Requester => ({
  kind: 'session',
  sessionKey: session.key,
  incarnation: session.incarnation,
  runId: run?.id,
});

export const lineageBelow = (actor: Actor | undefined): string[] =>
  actor?.run ? [...actor.run.spec.lineage, actor.run.id] : [];

function partiesOf(
  parent: Actor | undefined,
  authority: Authority,
  sandboxRequired: boolean,
): Pick<Session, 'creator' | 'owner'> {
  const person = personOf(authority);
  if (!parent) return { creator: person, owner: person };
  const agent: Party = { type: 'agent', id: parent.agent.id, label: parent.agent.name ?? parent.agent.id };
  const ownsParent = parent.session.owner?.type === 'human' && parent.session.owner.id === person.id;
  return {
    creator: (sandboxRequired && isSandboxed(parent) && parent.session.creator) || agent,
    owner: ownsParent ? person : agent,
  };
}

function laneOf({ parent, args, config, authority }: SpawnRequest): Lane | undefined {
  if (!parent) {
    const limit = config.principals.maxConcurrent;
    return limit === undefined ? undefined : { id: `principal:${authority.principal.id}`, limit };
  }
  return args.collect
    ? { id: `swarm:${parent.session.key}`, limit: config.tools.swarm.maxConcurrent }
    : { id: parent.session.key, limit: parent.agent.subagents.maxConcurrent };
}

/** What the child runs on, and what its receipt says of that. */
function modelOf(
  request: SpawnRequest,
  target: Agent,
): Pick<SpawnReceipt, 'resolvedProvider' | 'warning'> & { settings: ModelSettings } {
  if (request.args.runtime === 'acp') return { settings: harnessSettings(request, target) };
  const chosen = childSettings(request, target);
  if (!chosen) throw new Error('a spawn without a model passed the rules');
  const { settings, model, warning } = chosen;
  return { settings, warning, resolvedProvider: settings.model === model.ref ? model.provider.id : undefined };
}

function forkOf(request: SpawnRequest): { past?: Session['past']; note?: string } {
  const { fork } = request.facts;
  const max = request.config.session.maxForkTokens;
  if (!wantsFork(request) || !fork) return {};
  if (fork.tokens <= max) return { past: fork.segments };
  return {
    note: `It started isolated: this conversation has about ${fork.tokens} tokens, and a fork takes at most ${max}.`,
  };
}

export interface AdmitOptions {
  /** Sorts the results that are delivered to its requester together. */
  order: number;
  /** The gateway's address, unless the configuration has one. */
  gatewayUrl: string;
  /** Where a child finds the files attached under this id. */
  attachmentsFolder(id: string): string;
  /** The images and PDFs among its attachments. */
  media?: Media[];
}

export function admitSpawn(
  change: Change,
  request: SpawnRequest,
  { order, gatewayUrl, attachmentsFolder, media }: AdmitOptions,
): SpawnReceipt {
  const { args, parent, target, config, outside } = request;
  if (!target) throw new Error('a spawn without an agent passed the rules');
  const { settings, resolvedProvider, warning } = modelOf(request, target);
  const inHarness = args.runtime === 'acp';
  const authority = childAuthority(request);
  const limits = parent?.agent ?? target;
  const id = change.newId();
  const key = `agent:${target.id}:${args.visible ? 'dashboard' : inHarness ? 'acp' : 'subagent'}:${id}`;
  const location = childLocation(request, target, id, key);
  const mode = args.thread ? (args.mode ?? 'session') : 'run';
  const persistent = args.visible === true || mode === 'session';
  const cleanup = !persistent && args.cleanup === 'delete' ? 'delete' : undefined;
  const archiveAfterMs = persistent ? 0 : target.subagents.archiveAfterMinutes * MINUTE_MS;
  const askedTimeout = args.runTimeoutSeconds ?? limits.subagents.runTimeoutSeconds;
  const timeoutSeconds = cappedTimeout(target, cappedTimeout(limits, askedTimeout));
  const fork = forkOf(request);
  const check = checkOf(request, target);
  const files = attachedFiles(args);
  const conversation =
    args.thread && parent?.session.conversation ? { ...parent.session.conversation, thread: id } : undefined;

  const session = openSession(change, {
    key,
    kind: args.visible ? 'visible' : 'hidden',
    agentId: target.id,
    principalId: authority.principal.id,
    via: authority.principal.via,
    ancestors: parent ? [...parent.session.ancestors, parent.session.key] : [],
    depth: (parent?.session.depth ?? 0) + 1,
    label: args.label,
    ...(args.visible && { group: args.group, ...partiesOf(parent, authority, args.sandbox === 'require') }),
    settings,
    harness: inHarness ? { sessionId: args.resumeSessionId } : undefined,
    sandboxed: childIsSandboxed(request),
    ceiling: [
      ...(parent ? ceilingFor(parent, inHarness || location.machineOf ? undefined : target.id) : []),
      ...(authority.restrictions ?? []),
      ...layer('spawn', { ...args.tools, ask: spawnAskRules(authority.principal, args.tools?.ask) }),
    ],
    restricted: (parent && isRestricted(parent)) || authority.restrictions ? true : undefined,
    attended: (request.attended ?? parent?.session.attended) || undefined,
    lightContext: args.lightContext || undefined,
    attachmentsId: files.length > 0 ? id : undefined,
    taskTimeoutSeconds: timeoutSeconds,
    archiveAfterMs: cleanup ? 0 : archiveAfterMs || undefined,
    collector: args.collect || undefined,
    conversation,
    keepsThread: mode === 'session' || undefined,
    check,
    lane: laneOf(request),
    ...location,
    ...(fork.past && { past: fork.past, inheritedSegments: fork.past.length }),
  });
  if (files.length > 0) putFile(change, session, ATTACHMENTS_FILE, JSON.stringify(files));
  const sharedUpTo = fork.past?.at(-1);
  if (parent && sharedUpTo) change.saveSession(parent.session, { forked: true, sharedUpTo });
  if (conversation) sendToChannel(change, session, 'thread', { label: args.label });

  const toOutside = outside && (outside.deliverTo !== undefined || !parent) ? outside : undefined;
  const requester = toOutside ?? (parent ? requesterOf(parent) : { kind: 'outside' as const });
  const identity = {
    sessionKey: key,
    requester: parent?.session.key,
    label: args.label,
    channel: parent?.session.conversation?.channel,
  };
  const attachments = files.length > 0 ? files.map(({ path }) => `${attachmentsFolder(id)}/${path}`) : undefined;
  const [slot] = capsOn(request);
  const { startAt, scheduleId } = request;
  const isDelayed = startAt !== undefined && startAt > change.now;
  // Otherwise its receipt does not wait for its machine.
  const isAwaited = !isDelayed && scheduleId === undefined;
  const run = openRun(change, session, {
    origin: 'spawn',
    task: args.task,
    media,
    briefing: `Your task follows. Runtime context: ${JSON.stringify({ ...identity, attachments, mustPass: check?.command })}`,
    taskName: args.taskName,
    label: args.label,
    requester,
    order,
    startAt,
    scheduleId,
    lineage: lineageBelow(parent),
    private: args.completionTarget && true,
    inThread: conversation && true,
    streamsToParent: inHarness && args.streamTo ? true : undefined,
    groupId: groupOf(request),
    slot: slot?.counter,
    cleanup,
    hasAttachments: attachments && true,
    outputSchema: args.outputSchema,
    authority,
    priority: request.priority ?? parent?.run?.spec.priority,
    accounts: parent?.run?.spec.accounts,
    budget: args.budget,
    quiet: args.expectsCompletionMessage === false || ((args.collect || parent?.session.passive) && !toOutside),
    progress: { hops: parent?.run?.progress.hops, undispatched: (location.placement && isAwaited) || undefined },
  });
  occupyCaps(change, request);

  const notes = [
    fork.note,
    args.runTimeoutSeconds !== undefined &&
      timeoutSeconds !== askedTimeout &&
      `Its timeout is ${timeoutSeconds} s, the operator's limit.`,
    args.projectGitUrl !== undefined && !args.worktree && 'It works in a worktree of its own, made from the clone.',
    persistent && args.cleanup === 'delete' && 'A lasting session is always kept.',
  ];
  const { machine: _, ...placed } = location.placement ?? {};
  return {
    status: 'accepted',
    runId: run.id,
    childSessionKey: key,
    mode,
    context: fork.past ? 'fork' : 'isolated',
    resolvedModel: settings.model,
    resolvedProvider,
    placement: 'profileId' in placed ? { kind: 'profile', ...placed } : undefined,
    note: notes.filter(Boolean).join(' ') || undefined,
    warning,
    groupId: run.spec.groupId,
    threadId: conversation?.thread,
    startAt: isDelayed ? startAt : undefined,
    ...(args.visible && { owner: session.owner, sessionUrl: sessionUrl(config, gatewayUrl, key) }),
  };
}
