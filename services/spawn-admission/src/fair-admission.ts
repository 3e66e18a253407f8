import {
  type Action,
  Contention,
  isAdmin,
  isRecord,
  type OutsideCommand,
  QUEUE_PRINCIPAL_ID,
  Semaphore,
} from '@brood/shared';

/** How many requests of one principal are decided at once, while others are being served too. */
const AT_ONCE = 4;
/** A request that takes longer is waiting for something, such as a machine, and stops counting. */
const SLOW_REQUEST_MS = 100;

/** The others, such as a cancel, must not wait behind their sender's other requests. */
const STARTS_WORK = new Set<Action['type']>(['spawn', 'createSession', 'send', 'channelMessage', 'retry']);

/** A back end's customers are each a tenant. A name that a guest gives is ignored, or each would get it a new queue. */
function tenantOf({ principal, action }: OutsideCommand): string {
  const named = 'body' in action && isRecord(action.body) ? action.body.principal : undefined;
  return typeof named === 'string' && (isAdmin(principal) || principal.id === QUEUE_PRINCIPAL_ID)
    ? named
    : principal.id;
}

/** Keeps each tenant's requests waiting in a queue of its own, in order, so that another's request is decided at once. */
export class FairAdmission {
  readonly #contention = new Contention();
  readonly #queues = new Map<string, Semaphore>();

  run<T>(command: OutsideCommand, decide: () => Promise<T>): Promise<T> {
    if (!STARTS_WORK.has(command.action.type)) return decide();
    const tenant = tenantOf(command);
    this.#contention.note(tenant);
    return this.#contention.isShared || this.#queues.has(tenant) ? this.#enqueue(tenant, decide) : decide();
  }

  async #enqueue<T>(tenant: string, decide: () => Promise<T>): Promise<T> {
    const queue = this.#queues.get(tenant) ?? new Semaphore(AT_ONCE);
    this.#queues.set(tenant, queue);
    const release = await queue.acquire();
    const timer = setTimeout(release, SLOW_REQUEST_MS);
    try {
      return await decide();
    } finally {
      clearTimeout(timer);
      release();
      if (queue.isIdle && this.#queues.get(tenant) === queue) this.#queues.delete(tenant);
    }
  }
}
