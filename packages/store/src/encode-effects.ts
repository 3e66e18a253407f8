import {
  type Change,
  destinationOf,
  type Effect,
  flowOf,
  isPeriodAccountId,
  type PeriodLedger,
  totalWeight,
  WORK_ITEMS,
  type WorkItemKind,
  weightOf,
} from '@brood/shared';
import type { Claim } from './claim.ts';
import type { Commit } from './commit.ts';
import { encodeMove } from './encode-moves.ts';
import { encodeErasure } from './erasure/erasures.ts';
import { FILES_VERSION, globalKeys, treeKeys } from './keys.ts';
import { encodeSchedule } from './schedules.ts';

export const agendaMember = (kind: WorkItemKind, id: string): string => `${kind} ${id}`;

function enqueue(commit: Commit, kind: WorkItemKind, id: string, at: number | undefined): void {
  if (at === undefined) commit.write('enqueue', WORK_ITEMS[kind], agendaMember(kind, id));
  else commit.add('ZADD', globalKeys.timers(WORK_ITEMS[kind]), String(Math.ceil(at)), agendaMember(kind, id));
}

export function encodeEffect(commit: Commit, effect: Effect, change: Change, claim: Claim | undefined): void {
  switch (effect.type) {
    case 'append':
      commit.add('RPUSH', treeKeys.transcript(effect.transcriptId), JSON.stringify(effect.entry));
      break;
    case 'schedule': {
      const { turn, lane } = effect;
      commit.wakesAgenda = 'run-executor';
      const { flow, woken = false, priority = 0 } = turn;
      commit.write('schedule', turn.runId, flow, woken, priority, lane?.id ?? false, lane?.limit ?? 0);
      break;
    }
    case 'deschedule': {
      const { run, lane } = effect;
      commit.write('deschedule', run.id, flowOf(run), claim?.member === run.id, lane?.id ?? false, lane?.limit ?? 0);
      break;
    }
    case 'enqueue':
      enqueue(commit, effect.kind, effect.id, effect.at);
      break;
    case 'dropTimer':
      commit.write('ZREM', globalKeys.timers(WORK_ITEMS[effect.kind]), agendaMember(effect.kind, effect.id));
      break;
    case 'post':
      commit.wakesAgenda ??= WORK_ITEMS.wake;
      commit.write('post', effect.mailbox, JSON.stringify(effect.mail), weightOf(effect.mail));
      break;
    case 'consume': {
      const { mailbox, read, kept } = effect;
      const inbox = treeKeys.inbox(mailbox);
      commit.write('LTRIM', inbox, read.length, -1);
      for (const mail of kept.toReversed()) commit.write('LPUSH', inbox, JSON.stringify(mail));
      commit.write('add', treeKeys.inboxWeight(mailbox), 'weight', String(totalWeight(kept) - totalWeight(read)));
      break;
    }
    case 'expectMail':
      commit.guard('mail', ['is', String(effect.count), 'LLEN', treeKeys.inbox(effect.mailbox)]);
      break;
    case 'expectNoPendingResults':
      commit.guard('mail', ['is', '0', 'EXISTS', treeKeys.pending(effect.runId)]);
      break;
    case 'setWakeThreshold':
      commit.wakesAgenda ??= WORK_ITEMS.wake;
      commit.write('setWakeThreshold', effect.mailbox, effect.weight);
      break;
    case 'clearWakeThreshold':
      commit.write('HDEL', treeKeys.inboxWeight(effect.mailbox), 'alarm');
      commit.write('DEL', treeKeys.latches(effect.mailbox));
      break;
    case 'awaitRuns':
      commit.write('await', effect.runId, change.newId(), effect.runIds, effect.count);
      break;
    case 'joinProviderQueue':
    case 'leaveProviderQueue': {
      const { id, spec } = effect.run;
      const { provider, model, limit = 0 } = effect.queue;
      const flow = `${spec.priority ?? 0} ${spec.authority.principal.id} ${model}`;
      commit.write(effect.type, provider, model, flow, id, spec.createdAt, limit);
      break;
    }
    case 'count':
      commit.sum(treeKeys.counters(effect.sessionKey), effect.counter, effect.by, effect.max);
      break;
    case 'addToLedger': {
      const { accountId: id } = effect;
      const key = isPeriodAccountId(id) ? globalKeys.periodAccount(id) : treeKeys.account(id);
      let field: keyof PeriodLedger;
      for (field in effect.add) commit.sum(key, field, effect.add[field] ?? 0, effect.max?.[field]);
      break;
    }
    case 'watchLedger':
      // It has to follow the sums: see `encodeBudgetWatches`.
      break;
    case 'leaveAccount':
      commit.write('unref', treeKeys.account(effect.accountId), 'runs');
      break;
    case 'dropCounters':
      if (effect.only) commit.write('HDEL', treeKeys.counters(effect.sessionKey), effect.only);
      else commit.write('DEL', treeKeys.counters(effect.sessionKey));
      break;
    case 'expectNoSession':
      commit.guard('record', ['is', '0', 'EXISTS', treeKeys.session(effect.sessionKey)]);
      break;
    case 'expectBacklog':
      commit.guard('cap', ['max', effect.max - 1, 'SCARD', globalKeys.backlog(effect.principalId)]);
      break;
    case 'send': {
      const { id, line, attempts } = effect.outbound;
      commit.write('SET', globalKeys.outbound(id), JSON.stringify(effect.outbound));
      if (effect.parked) commit.write('park', destinationOf(effect.outbound), id, attempts, Math.ceil(effect.at ?? 0));
      else if (line && attempts === 0) commit.write('pushOrdered', globalKeys.orderedOutbounds(line), id);
      else enqueue(commit, 'deliver', id, effect.at);
      break;
    }
    case 'unpark':
      commit.write('unpark', effect.destination, effect.count, Math.ceil(effect.probeAt));
      break;
    case 'sent':
      commit.write('DEL', globalKeys.outbound(effect.outboundId));
      if (effect.line) commit.write('removeOrdered', globalKeys.orderedOutbounds(effect.line), effect.outboundId);
      break;
    case 'openToolJob':
      commit.write('SET', treeKeys.toolJob(effect.job.id), JSON.stringify(effect.job));
      break;
    case 'closeToolJob':
      commit.guard('record', ['is', '1', 'EXISTS', treeKeys.toolJob(effect.id)]);
      commit.write('DEL', treeKeys.toolJob(effect.id));
      break;
    case 'register':
      if (effect.project) commit.write('HSET', globalKeys.projects, effect.id, JSON.stringify(effect.project));
      else commit.write('HDEL', globalKeys.projects, effect.id);
      break;
    case 'reviseSchedule':
      encodeSchedule(commit, effect);
      break;
    case 'openErasure':
    case 'noteErased':
      encodeErasure(commit, effect);
      break;
    case 'putFile':
      commit.write('HSET', treeKeys.files(effect.session.transcriptId), effect.name, effect.data);
      commit.write('HINCRBY', treeKeys.files(effect.session.transcriptId), FILES_VERSION, 1);
      break;
    case 'stash':
      commit.write('HSET', treeKeys.stash(effect.runId), effect.name, JSON.stringify(effect.value));
      break;
    case 'answer': {
      const { once } = effect;
      const json = JSON.stringify(effect.value);
      if ('key' in once) {
        commit.guard('answered', ['is', '0', 'EXISTS', globalKeys.answer(once.key)]);
        commit.write('SET', globalKeys.answer(once.key), json, 'PX', String(once.keepMs));
      } else {
        commit.guard('answered', ['is', '0', 'HEXISTS', treeKeys.stash(once.runId), once.name]);
        commit.write('setIfOwned', treeKeys.run(once.runId), treeKeys.stash(once.runId), once.name, json);
      }
      break;
    }
    case 'approval':
    case 'reply':
    case 'pendingChanged':
      // Only watchers see these.
      break;
    default:
      encodeMove(commit, effect);
  }
}
