import type { ServiceContext } from '@brood/service';
import type { Actor, CallPosition, Change, IdempotencyKey, SpawnCommand, ToolCommand } from '@brood/shared';
import { runActor } from './commands/actors.ts';
import { awaitAllDispatched } from './commands/await-dispatch.ts';
import type { Canceller } from './commands/cancel.ts';
import { type AtMostOnce, atMostOnce } from './commands/idempotency.ts';
import { spawnAs } from './commands/spawn.ts';
import { SpawnLookups } from './commands/spawn-lookups.ts';
import type { Call } from './tools/call.ts';
import { callTool } from './tools/index.ts';

/** More calls than any model reply holds, so that a reply's position and a call's combine into one sort key. */
const CALLS_PER_REPLY = 1_000_000;

const callKey = ({ runId, reply }: CallPosition, call: number): IdempotencyKey => ({
  runId,
  name: `answer ${reply} ${call}`,
});

export class CallsFromRuns {
  readonly #context: ServiceContext;
  readonly #canceller: Canceller;

  constructor(context: ServiceContext, canceller: Canceller) {
    this.#context = context;
    this.#canceller = canceller;
  }

  async spawn(command: SpawnCommand): Promise<object> {
    const { store } = this.#context;
    const spawns = command.spawns.map(({ call, args }) => ({ args, order: command.reply * CALLS_PER_REPLY + call }));
    const once = this.#onceForCall(command, command.spawns[0]?.call ?? 0);
    const replies = await once(async (change) => {
      const lookups = new SpawnLookups(this.#context);
      const [actor] = await Promise.all([this.#caller(change, command), lookups.readAhead(command)]);
      return spawnAs(this.#context, change, actor, spawns, { lookups });
    });
    return awaitAllDispatched(store, replies);
  }

  async call(command: ToolCommand): Promise<object> {
    const { store } = this.#context;
    const { name, args, since, interrupted } = command;
    const onceForCall = this.#onceForCall(command, command.call);
    const once: Call['once'] = (decide) =>
      onceForCall(async (change) => decide(change, await this.#caller(change, command)));
    const tookEffect = async () => (await store.records.answer(callKey(command, command.call))) !== undefined;
    return callTool(
      {
        store,
        canceller: this.#canceller,
        actor: await runActor(store, command),
        since,
        interrupted,
        once,
        tookEffect,
      },
      name,
      args,
    );
  }

  /** Each call of a run takes effect once, keyed by its position in the run. */
  #onceForCall(position: CallPosition, call: number): AtMostOnce {
    return atMostOnce(this.#context.store, callKey(position, call));
  }

  /** The change is committed only while the run is as it was read, so that nothing is admitted after its cancel. */
  async #caller(change: Change, command: SpawnCommand | ToolCommand): Promise<Actor> {
    const actor = await runActor(this.#context.store, command);
    if (actor.run) change.relyOnRun(actor.run);
    return actor;
  }
}
