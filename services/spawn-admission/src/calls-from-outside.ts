import type { ServiceContext } from '@brood/service';
import {
  type Action,
  type Actor,
  type Change,
  callToolSchema,
  isSessionTool,
  notFound,
  type Principal,
  parseOrRefuse,
  Refused,
  type ToolResultReply,
} from '@brood/shared';
import { outsideActor } from './commands/actors.ts';
import { awaitAllDispatched } from './commands/await-dispatch.ts';
import type { Canceller } from './commands/cancel.ts';
import { type AtMostOnce, atMostOnce } from './commands/idempotency.ts';
import { spawnAs } from './commands/spawn.ts';
import { callTool } from './tools/index.ts';

const DELETED_SINCE = 'The call took effect. The session that made it has since been deleted.';

type ToolAction = Extract<Action, { type: 'callTool' }>;

export class CallsFromOutside {
  readonly #context: ServiceContext;
  readonly #canceller: Canceller;

  constructor(context: ServiceContext, canceller: Canceller) {
    this.#context = context;
    this.#canceller = canceller;
  }

  /** A tool may change nothing, or wait after its change, so its key, its change and its result are each recorded. */
  async callWithKey(
    claimKey: AtMostOnce,
    { key, keepMs }: { key: string; keepMs: number },
    principal: Principal,
    action: ToolAction,
  ): Promise<object> {
    const { store } = this.#context;
    const result = { key: `${key} result`, keepMs };
    await claimKey(async () => true);
    const earlier = await store.records.answer<{ value: object } | { refusal: object }>(result);
    if (earlier) return 'value' in earlier ? earlier.value : earlier.refusal;
    const reply = await this.call(atMostOnce(store, { key: `${key} change`, keepMs }), principal, action);
    // A caller who has gone away was not answered, and may come back to wait again.
    return 'wait' in reply || action.since === 0
      ? reply
      : atMostOnce(store, result, { owner: principal.id })(async () => reply);
  }

  async call(once: AtMostOnce, principal: Principal, action: ToolAction): Promise<object> {
    const { name, body, since, attended } = action;
    const { store } = this.#context;
    if (!isSessionTool(name)) return notFound(`The session tool ${JSON.stringify(name)}`);
    const { sessionKey, args } = parseOrRefuse(callToolSchema, body);
    const asSession = <T>(decide: (change: Change, actor: Actor) => Promise<T>) =>
      once(async (change) => {
        const actor = await outsideActor(store, principal, sessionKey);
        change.relyOnSession(actor.session);
        return decide(change, actor);
      });
    if (name === 'sessions_spawn') {
      const replies = await asSession((change, actor) =>
        spawnAs(this.#context, change, actor, [{ args, order: change.now }], { attended }),
      );
      return (await awaitAllDispatched(store, replies))[0] as object;
    }
    const findActor = () => outsideActor(store, principal, sessionKey);
    const actor = await findActor().catch(async (error): Promise<Actor | ToolResultReply> => {
      // Recorded, so that a copy of the request cannot succeed after its sender was told no.
      const done = await once<{ runId?: string; sessionKey?: string } | undefined>(() => Promise.reject(error));
      // A copy has taken effect, so the session is there by now, or has been deleted since.
      return findActor().catch((error) => {
        if (!(error instanceof Refused && error.refusal.code === 'not_found')) throw error;
        return {
          result: { status: 'accepted', runId: done?.runId, sessionKey: done?.sessionKey, note: DELETED_SINCE },
        };
      });
    });
    if ('result' in actor) return actor;
    return callTool(
      {
        store,
        canceller: this.#canceller,
        actor,
        since,
        interrupted: false,
        once: asSession,
      },
      name,
      args,
    );
  }
}
