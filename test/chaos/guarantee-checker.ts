// Checks Brood's guarantees by what the model, the requesters, the queue consumer and the webhook received.
import { EventEmitter, once } from 'node:events';
import { resumeText } from './agent.ts';

/** The one refusal that a fault may cause. Whoever gets it asks again. */
export const isOverload = ({ code }) => code === 'store_full';

const hasRepeats = (items) => new Set(items).size < items.length;

export class GuaranteeChecker {
  /** By what they say, so that each is reported once. */
  readonly violations = new Set<string>();
  readonly counts = {};
  /** When anything last moved forward. */
  progressAt = performance.now();
  /** Whether the data folder has been full, which may fail a worktree. */
  dataDiskFilled = false;
  readonly #seen = new Map();
  readonly #deliveries = new EventEmitter().setMaxListeners(0);

  /** All that has been seen of one task. */
  of(name) {
    if (!this.#seen.has(name)) {
      this.#seen.set(name, { steps: '', said: '', answers: new Set(), deliveryIds: {}, taken: {} });
    }
    return this.#seen.get(name);
  }

  count(what, by = 1) {
    this.counts[what] = (this.counts[what] ?? 0) + by;
  }

  require(holds, rule, name, evidence = undefined) {
    if (!holds) this.violations.add(`${rule}: ${name} ${JSON.stringify(evidence) ?? ''}`);
  }

  /** The first value seen under a key must be the only one. */
  #same(record, key, value, rule, name) {
    record[key] ??= value;
    this.require(record[key] === value, rule, name, [record[key], value]);
  }

  #sawReceipt(name, { runId, childSessionKey }) {
    this.#same(this.of(name), 'runId', runId, 'child doubled', name);
    this.#same(this.of(name), 'sessionKey', childSessionKey, 'child doubled', name);
  }

  /** A run's outcome, as its requester was told it. */
  #sawOutcome(name, { status, result, error, worktree }) {
    const seen = this.of(name);
    this.#same(seen, 'status', status, 'two outcomes', name);
    seen.worktree ??= worktree;
    if (status !== 'done') seen.error = error;
    else {
      this.#same(seen, 'result', result, 'two outcomes', name);
      this.require(seen.answers.has(result), 'result is no answer of the model', name, result);
    }
  }

  sawRequest({ name, children }, conversation) {
    const { sessionKey, toolCalls, receipts, results, notices } = conversation;
    const seen = this.of(name);
    this.count('model calls');
    this.#same(seen, 'sessionKey', sessionKey, 'child doubled', name);
    // An executor that thaws may still send an old request, but what the model has once been shown never changes.
    for (const part of ['steps', 'said']) {
      const [shorter, longer] = [seen[part], conversation[part]].sort((a, b) => a.length - b.length);
      this.require(longer.startsWith(shorter), 'conversation rewritten', name, [shorter, longer]);
      if (longer !== seen[part]) this.progressAt = performance.now();
      seen[part] = longer;
    }

    for (const receipt of receipts) this.#sawReceipt(receipt.name, receipt);
    for (const reports of [results, notices]) {
      this.require(!hasRepeats(reports.map(({ runId }) => runId)), 'result or notice twice', name, reports);
    }
    for (const result of results) {
      const child = children.find((one) => this.of(one.name).runId === result.runId);
      this.require(child, 'result of a stranger', name, result);
      if (child) this.#sawOutcome(child.name, result);
    }
    for (const { name: tool, result } of toolCalls) {
      if (tool === 'exec') this.#same(seen, 'commandReport', result, 'conversation rewritten', name);
      if (tool === 'write') this.#same(seen, 'writeReport', result, 'conversation rewritten', name);
      this.require(!result.code || isOverload(result), 'tool call refused', name, result);
    }
  }

  sawAnswer({ name, role, children }, text, { results, said }) {
    this.of(name).answers.add(text);
    this.require(results.length >= children.length, 'result lost', name, results);
    this.require(role !== 'hangs', 'pause ended by itself', name);
    const resumes = said.split(resumeText(name)).length - 1;
    this.require(resumes === (role === 'pauses' ? 1 : 0), 'message lost or doubled', name, resumes);
  }

  /** Brood's answer to a spawn, a send or a cancel from outside, or to its repeat under the same key. */
  sawAcknowledgment({ task: { name, role } }, request, answer) {
    const seen = this.of(name);
    this.progressAt = performance.now();
    this.require(answer.runId, `${request} refused`, name, answer);
    if (!answer.runId) return;
    if (request === 'spawn') this.#sawReceipt(name, answer);
    else this.#same(seen, 'runId', answer.runId, `${request} reached another run`, name);
    // The reply to a cancel waits only so long for a worktree to be saved, and then has no outcome.
    const isSaving = role === 'branches' && answer.status === 'running';
    if (request === 'cancel' && !isSaving) this.#sawOutcome(name, answer);
  }

  sawDelivery(delivery, { taken }) {
    const { type, deliveryId, metadata: name } = delivery;
    if (type === 'refused') return;
    const seen = this.of(name);
    this.#same(seen, 'runId', delivery.runId, 'child doubled', name);
    this.#same(seen.deliveryIds, type, deliveryId, 'delivery under two ids', name);
    if (type === 'completed') this.#sawOutcome(name, delivery);
    if (!taken) return this.count('deliveries turned away');
    if (seen.taken[type]) return this.count('deliveries repeated');
    this.count('deliveries taken');
    this.progressAt = performance.now();
    seen.taken[type] = true;
    this.#deliveries.emit(`${name} ${type}`);
  }

  async whenTaken(name, type) {
    if (!this.of(name).taken[type]) await once(this.#deliveries, `${name} ${type}`);
  }
}
