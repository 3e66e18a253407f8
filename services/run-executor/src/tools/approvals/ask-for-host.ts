// Asks a person for the hosts that a turn's commands and downloads want, and that the sandbox does not allow.
import type { HostAsker } from '@brood/machines';
import { abridge, isGuest, WaitClock } from '@brood/shared';
import type { Turn } from '../../turn/turn.ts';
import { askMidCall, refusalOf, type Verdict } from './ask-mid-call.ts';
import { subjectOf } from './ask-person.ts';

/** An install needs a few hosts. A command that tries hundreds must not raise a request for each. */
const MAX_PENDING = 16;
/** It is the host that is decided on. The command or URL only says what it is wanted for. */
const MAX_SHOWN_CHARS = 2000;

type Asker = Parameters<HostAsker['ask']>[1];

interface Pending {
  verdict: Promise<Verdict>;
  askers: Set<AbortSignal>;
  abandoned: AbortController;
}

/** One request for each host, however many connections want it. Its outcome holds for the rest of the run. */
class HostRequests implements HostAsker {
  readonly clock = new WaitClock();
  readonly #turn: Turn;
  readonly #pending = new Map<string, Pending>();
  /** By subject. */
  readonly #decided = new Map<string | undefined, Verdict>();

  constructor(turn: Turn) {
    this.#turn = turn;
    for (const { request, subject, outcome } of turn.run.progress.approvals ?? [])
      if (request.kind === 'host' && outcome) this.#remember(subject, outcome);
  }

  async ask(host: string, asker: Asker, gone: AbortSignal): Promise<string | undefined> {
    const subject = subjectOf(this.#turn.run, 'host', host);
    const decided = this.#decided.get(subject);
    if (decided) return refusalOf(decided);
    gone.throwIfAborted();
    let pending = this.#pending.get(subject);
    if (!pending || pending.abandoned.signal.aborted) {
      if (this.#pending.size >= MAX_PENDING) return `${MAX_PENDING} other hosts are waiting for a person already.`;
      pending = this.#raise(host, subject, asker);
    }
    const { askers, abandoned, verdict } = pending;
    const leave = () => askers.delete(gone) && askers.size === 0 && abandoned.abort();
    if (!askers.has(gone)) gone.addEventListener('abort', leave);
    askers.add(gone);
    return refusalOf(await verdict.finally(() => gone.removeEventListener('abort', leave)));
  }

  #raise(host: string, subject: string, asker: Asker): Pending {
    const shown = (text: string) => abridge(text, MAX_SHOWN_CHARS);
    const request = {
      kind: 'host',
      ...('url' in asker
        ? { tool: 'web_fetch', args: { host, url: shown(asker.url) } }
        : { tool: 'exec', args: { host, command: shown(asker.command) } }),
      reason: 'sandbox.network does not list it. It could be sent whatever the run can read.',
      covers: `every connection to ${host}`,
    } as const;
    const abandoned = new AbortController();
    const verdict = this.clock
      .during(askMidCall(this.#turn, { request, subject }, abandoned.signal))
      .then((outcome) => this.#remember(subject, outcome))
      .finally(() => this.#pending.get(subject) === pending && this.#pending.delete(subject));
    const pending: Pending = { verdict, askers: new Set(), abandoned };
    this.#pending.set(subject, pending);
    return pending;
  }

  #remember(subject: string | undefined, verdict: Verdict): Verdict {
    if (verdict.status !== 'withdrawn') this.#decided.set(subject, verdict);
    return verdict;
  }
}

const requests = new WeakMap<Turn, HostRequests>();

/** Undefined where nobody is asked. A guest decides for its own runs, and so could widen the operator's list. */
export function hostRequestsOf(turn: Turn): HostRequests | undefined {
  if (!turn.session.attended) return undefined;
  const { agent, authority } = turn.actor;
  if (!agent.sandbox.askForHosts || isGuest(authority.principal)) return undefined;
  if (!requests.has(turn)) requests.set(turn, new HostRequests(turn));
  return requests.get(turn);
}
