import type { ApprovalFilters, ApprovalPage, ApprovalView, Decision } from '@brood/shared';
import type { Http } from './http.ts';
import { approvalPath } from './http-transport.ts';
import { readPages } from './pages.ts';
import type { Transport } from './transport.ts';
import type { Abortable, ForGuest, Idempotent } from './types.ts';

export class Approvals {
  readonly #transport: Promise<Transport>;
  readonly #http: () => Http;

  constructor(transport: Promise<Transport>, http: () => Http) {
    this.#transport = transport;
    this.#http = http;
  }

  /** Those that are pending, oldest first, unless the filters say otherwise. HTTP only. */
  async list({ signal, ...filters }: ApprovalFilters & Abortable = {}): Promise<ApprovalView[]> {
    const all: ApprovalView[] = [];
    for await (const page of readPages<ApprovalPage>(this.#http(), '/v1/approvals', { ...filters }, signal))
      all.push(...page.approvals);
    return all;
  }

  /** HTTP only. */
  async get(id: string): Promise<ApprovalView> {
    return this.#http().request('GET', approvalPath(id));
  }

  /** The first decision holds. A later one throws a `RefusedError` with the code `already_decided`. */
  async decide(id: string, decision: Decision & ForGuest, { idempotencyKey }: Idempotent = {}): Promise<ApprovalView> {
    return (await this.#transport).decide(id, decision, idempotencyKey);
  }
}
