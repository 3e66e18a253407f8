// Each pending result reaches its requester once, and its delivery status says what became of it.
import { isEnded, isFinal, type Run } from '@brood/shared';
import type { World } from '../world.ts';
import { broken } from './violation.ts';

export class Results {
  readonly #world: World;
  /** Run to the id under which the queue got its result. */
  readonly #received = new Map<string, string>();

  constructor(world: World) {
    this.#world = world;
  }

  onReceived({ type, runId, deliveryId, status }): void {
    if (type !== 'completed') return;
    const run = this.#world.checker.runs.get(runId) ?? broken('results: the queue got the result of no run');
    (isFinal(run) && run.state.status === status) || broken(`results: the queue was told that ${runId} is ${status}`);
    (this.#received.get(runId) ?? deliveryId) === deliveryId || broken(`results: ${runId} went out under two ids`);
    this.#received.set(runId, deliveryId);
  }

  onCommit(saved: { before?: Run; after: Run }[], appends, answers): void {
    const { runs } = this.#world.checker;
    const settled = saved.filter(({ before, after }) => before && before.delivery.status !== after.delivery.status);
    const delivered = new Set(settled.flatMap(({ after }) => (after.delivery.status === 'delivered' ? after.id : [])));
    for (const { entry } of appends) {
      for (const id of entry.runIds ?? []) {
        delivered.delete(id) || broken(`results: ${entry.runId} read the result of ${id}, which was not pending`);
        this.#checkReader(runs.get(id), runs.get(entry.runId));
      }
    }
    // A send that waited carries the reply in its own result.
    for (const { runId, name, reply } of answers) {
      const child = name === 'sessions_send' && reply.status === 'ok' && runs.get(reply.runId);
      if (!child || child.spec.requester.runId !== runId) continue;
      child.delivery.status !== 'pending' || broken(`results: ${runId} has read ${child.id}, and will get it again`);
      delivered.delete(child.id);
    }
    for (const id of delivered)
      this.#received.has(id) || broken(`results: ${id} is called delivered, but nobody has it`);
    for (const { before, after } of settled) this.#checkSettlement(before, after);
  }

  #checkReader(child: Run, reader: Run): void {
    const { requester } = child.spec;
    const asker = this.#world.checker.runs.get(requester.runId);
    const standsIn = reader.spec.origin === 'results' && (!asker || isEnded(asker.state));
    const isRecipient = reader.spec.incarnation === requester.incarnation && (reader === asker || standsIn);
    (isFinal(child) && isRecipient) || broken(`results: that of ${child.id} went to ${reader.id}`);
    const { turn } = reader.state;
    if (child.spec.private && turn && !turn.private && !turn.asked)
      broken(`results: the private one of ${child.id} went into a public turn`);
  }

  #checkSettlement(before: Run, { id, spec: { requester }, delivery }: Run): void {
    const { checker, tally } = this.#world;
    if (requester.runId !== before.spec.requester.runId) {
      tally('result redirected to a retry');
      const isRedirected = checker.runs.get(requester.runId).spec.retryOf && before.delivery.status !== 'delivered';
      (isRedirected && delivery.status === 'pending') || broken(`results: that of ${id} changed hands`);
      return;
    }
    tally(`delivery ${delivery.status}`);
    before.delivery.status === 'pending' ||
      broken(`results: the delivery of ${id} was ${before.delivery.status}, and is now ${delivery.status}`);
    if (delivery.status !== 'failed' || checker.endedIncarnations.has(requester.incarnation)) return;
    // Short of a reset or a delete, only a requester that was stopped, or one that stood in for it, goes without.
    const asker = checker.runs.get(requester.runId);
    const wasStopped = ({ state }: Run) => isEnded(state) && state.status !== 'done';
    const isExcused = (run: Run) =>
      wasStopped(run) &&
      (run === asker
        ? !run.state.handsOn
        : run.spec.origin === 'results' && run.spec.incarnation === requester.incarnation);
    checker.runs.values().some(isExcused) || broken(`results: that of ${id} was given up: ${delivery.error}`);
  }

  /** A result that is still pending lies where a live run will read it, or is being retried. */
  atRest(): void {
    const { db } = this.#world;
    const held = db.unfinished().flatMap(({ id }) => db.mail.inboxes.of(id).filter(({ kind }) => kind === 'result'));
    const onItsWay = new Set([...held, ...db.outbounds.values()].map(({ runId }) => runId));
    for (const run of db.runs.values()) {
      if (isFinal(run) && run.delivery.status === 'pending' && !onItsWay.has(run.id))
        broken(`results: that of ${run.id} is pending, and on its way to nobody`);
    }
  }

  atEnd(): void {
    for (const { id, delivery } of this.#world.checker.runs.values())
      delivery.status !== 'pending' || broken(`results: that of ${id} was never delivered`);
  }
}
