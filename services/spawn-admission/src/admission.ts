import { createHash } from 'node:crypto';
import type { ServiceContext } from '@brood/service';
import {
  type Action,
  actingAs,
  type Change,
  type Command,
  cancelled,
  DAY_MS,
  HistoryUnavailable,
  idSchema,
  isRecord,
  needsOfCommand,
  OneAtATime,
  type OutsideCommand,
  type Principal,
  Refused,
  refuse,
  retentionMs,
  runView,
  withoutNulls,
} from '@brood/shared';
import { CallsFromOutside } from './calls-from-outside.ts';
import { CallsFromRuns } from './calls-from-runs.ts';
import { bodyWithoutPrincipal, namedPrincipal } from './commands/acting.ts';
import { controlledOrRefuse } from './commands/actors.ts';
import { awaitDispatch } from './commands/await-dispatch.ts';
import { Canceller, cancelRun } from './commands/cancel.ts';
import { channelMessage, conversationIdOf } from './commands/channel-messages.ts';
import { openClientSession } from './commands/client-sessions.ts';
import { decide } from './commands/decide.ts';
import { type AtMostOnce, atMostOnce, awaitingHistory, type IdempotencyOptions } from './commands/idempotency.ts';
import { createSession, send } from './commands/messages.ts';
import { addProject, orderWorktree, pushWorktree, removeProject } from './commands/projects.ts';
import { deliverRefusal } from './commands/requesters.ts';
import { retry } from './commands/retry.ts';
import { reset, updateSession } from './commands/sessions.ts';
import { spawnFromOutside, startDelayMs } from './commands/spawn.ts';
import { withdraw } from './commands/withdraw.ts';
import { deletePrincipalData, deleteRun, deleteSession, readErasure } from './erasure/commands.ts';
import { FairAdmission } from './fair-admission.ts';
import { createSchedule, deleteSchedule, updateSchedule } from './schedules/commands.ts';

const sha256 = (text: string): string => createHash('sha256').update(text).digest('base64url');

/** The same for the same request, in whatever order its keys were written. */
const fingerprintOf = (action: Action): string =>
  sha256(
    JSON.stringify({ ...action, since: undefined }, (_, value) =>
      isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value,
    ),
  );

/** Answers every request, whichever way it came in. */
export class Admission {
  readonly canceller: Canceller;
  readonly #context: ServiceContext;
  /** Admitted side by side, messages to one session or conversation would refuse each other's commits, and land in any order. */
  readonly #messages = new OneAtATime();
  readonly #fair = new FairAdmission();
  readonly #runCalls: CallsFromRuns;
  readonly #outsideCalls: CallsFromOutside;

  constructor(context: ServiceContext) {
    this.#context = context;
    this.canceller = new Canceller(context.store);
    this.#runCalls = new CallsFromRuns(context, this.canceller);
    this.#outsideCalls = new CallsFromOutside(context, this.canceller);
  }

  /** Throws `PassOn`, having done nothing, if it takes a replica with another configuration or other folders. */
  async answer(command: Command): Promise<object> {
    await this.#context.store.needs.require('spawn-admission', needsOfCommand(command));
    try {
      if (command.from === 'outside') return await this.#fair.run(command, () => this.#fromOutside(command));
      return await (command.from === 'spawns' ? this.#runCalls.spawn(command) : this.#runCalls.call(command));
    } catch (error) {
      if (error instanceof Refused || error instanceof HistoryUnavailable) return error.refusal;
      throw error;
    }
  }

  #fromOutside({ principal, action, idempotency, priority, refusalTo }: OutsideCommand): Promise<object> {
    const onRefusal: IdempotencyOptions['onRefusal'] =
      refusalTo &&
      ((change, refusal) => deliverRefusal(change, principal, refusalTo.request, refusal, refusalTo.jobId));
    const { store, config } = this.#context;
    // A key must outlast the wait for `startAt`, or a repeat would make a second run beside the first.
    const delayMs = action.type === 'spawn' ? startDelayMs(action.body, store.now()) : 0;
    const { key, chosen, keepMs = retentionMs(config) + delayMs } = idempotency;
    const fingerprint = chosen ? fingerprintOf(action) : undefined;
    const named = namedPrincipal(principal, action);
    // Each guest that a caller acts for has keys of its own.
    const scope = named === undefined ? principal.id : JSON.stringify([principal.id, named]);
    const stored = chosen ? sha256(`${scope} ${key}`) : key;
    const onceIn = (staysInRedis: boolean) =>
      atMostOnce(
        store,
        { key: stored, keepMs, staysInRedis },
        {
          fingerprint,
          isOneOff: !chosen,
          onRefusal,
          owner: named === undefined ? principal.id : (idSchema.safeParse(named).data ?? principal.id),
        },
      );
    const onceNow = onceIn(!chosen && keepMs < DAY_MS);
    // A queue job, which alone has `refusalTo`, has no caller who could try again.
    const once = refusalTo ? awaitingHistory(store, onceNow) : onceNow;
    const ownKey = chosen ? key : undefined;
    const forNamed =
      <T>(decide: (change: Change, principal: Principal) => Promise<T>) =>
      async (change: Change) =>
        decide(change, await actingAs(store, principal, named));
    const asked = bodyWithoutPrincipal(action);
    const given = withoutNulls(asked);
    const body = priority && isRecord(given) ? { priority, ...given } : given;
    switch (action.type) {
      case 'spawn':
        return once(
          forNamed((change, principal) =>
            spawnFromOutside(this.#context, change, principal, body, { idempotencyKey: ownKey }),
          ),
        ).then((receipt) => awaitDispatch(store, receipt));
      case 'createSession':
        return once(forNamed((change, principal) => createSession(this.#context, change, principal, body, ownKey)));
      case 'send':
        return this.#messages.run(action.sessionKey, () =>
          once(forNamed((change, principal) => send(store, change, principal, action.sessionKey, body, ownKey))),
        );
      case 'withdraw':
        return this.#messages.run(action.sessionKey, () =>
          once(forNamed((change, principal) => withdraw(store, change, principal, action))),
        );
      case 'channelMessage':
        return this.#messages.run(conversationIdOf(action.channel, body), () =>
          once((change) => channelMessage(store, change, principal, action.channel, body)),
        );
      case 'updateSession':
        return once((change) => updateSession(store, change, principal, action.sessionKey, action.body));
      case 'resetSession':
        return once((change) => reset(store, change, principal, action.sessionKey));
      case 'deleteSession':
        return once(
          forNamed((change, principal) =>
            deleteSession({ store, change, principal, options: action.options }, action.sessionKey),
          ),
        );
      case 'createSchedule':
        return once(
          forNamed((change, principal) =>
            createSchedule(this.#context, change, principal, given, chosen ? { key: stored, fingerprint } : undefined),
          ),
        );
      case 'updateSchedule':
        return once(
          forNamed((change, principal) => updateSchedule(this.#context, change, principal, action.scheduleId, asked)),
        );
      case 'deleteSchedule':
        return once(forNamed((change, principal) => deleteSchedule(store, change, principal, action.scheduleId)));
      case 'addProject':
        return once((change) => addProject(store, change, principal, body));
      case 'removeProject':
        return once((change) => removeProject(store, change, principal, action.id));
      case 'orderWorktree':
        return once((change) => orderWorktree(store, change, principal, action.sessionKey, action.order));
      case 'pushWorktree':
        return once((change) => pushWorktree(store, change, principal, action.sessionKey));
      case 'openClientSession':
        return openClientSession(this.#context, once, principal, action.project);
      case 'cancel':
        // A repeated cancel does no harm, so it need not wait to learn from the database whether its key is new.
        return this.#cancel(onceNow, principal, named, action.runId).catch((error) =>
          error instanceof HistoryUnavailable
            ? this.#cancel(onceIn(true), principal, named, action.runId)
            : Promise.reject(error),
        );
      case 'decide':
        return decide(store, once, { caller: principal, named }, action.approvalId, body);
      case 'deleteRun':
        return once(
          forNamed((change, principal) =>
            deleteRun({ store, change, principal, options: action.options }, action.runId),
          ),
        );
      case 'deletePrincipalData':
        return once((change) =>
          deletePrincipalData({ store, change, principal, options: action.options }, action.name),
        );
      case 'readErasure':
        return readErasure(store, principal, action.erasureId);
      case 'retry':
        return once(
          forNamed((change, principal) => retry(store, this.canceller, change, principal, action.runId, body)),
        );
      case 'callTool':
        return chosen
          ? this.#outsideCalls.callWithKey(once, { key: stored, keepMs }, principal, action)
          : this.#outsideCalls.call(once, principal, action);
      case 'malformed':
        return once(async () => refuse(action.refusal));
    }
  }

  async #cancel(once: AtMostOnce, caller: Principal, named: unknown, runId: string): Promise<object> {
    const { store } = this.#context;
    const view = await once(async (change) => {
      const run = controlledOrRefuse(await actingAs(store, caller, named), await store.records.run(runId), 'The run');
      await cancelRun(store, change, run, cancelled('cancelled', `Cancelled by ${caller.id}.`));
      return runView(change.run(run));
    });
    await this.canceller.stopDescendants(runId);
    return view;
  }
}
