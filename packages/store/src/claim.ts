import type { StreamedText } from '@brood/shared';
import type { AgendaName } from './keys.ts';

/** How a run stood when a turn or a wake of it was taken. It saves the taker a round trip. */
export interface Glance {
  runVersion: number;
  sessionKey: string;
  sessionVersion: number;
  mailWeight: number;
}

/** The right to work on one member of an agenda. Commits that name it are refused once it is lost. */
export class Claim {
  readonly agenda: AgendaName;
  readonly member: string;
  readonly token: string;
  /** When its last holder was last known to be at it, if that one died or failed. */
  readonly lostAt: number | undefined;
  /** For a turn, about how many bytes its task and context have. */
  bytes = 0;
  /** A commit has given it up. */
  released = false;
  /** For a turn, gives the text of the last reply that its model began. */
  streamed: (() => StreamedText) | undefined;
  readonly #controller = new AbortController();
  #glance: Glance | undefined;

  constructor(agenda: AgendaName, member: string, token: string, lostAt: number | undefined, glance?: Glance) {
    this.agenda = agenda;
    this.member = member;
    this.token = token;
    this.lostAt = lostAt;
    this.#glance = glance;
  }

  /** Gives it only once, so that a second attempt reads afresh. */
  takeGlance(): Glance | undefined {
    const glance = this.#glance;
    this.#glance = undefined;
    return glance;
  }

  /** Aborts when the claim is lost, or when the work on it is told to stop. */
  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  abort(reason: unknown): void {
    this.#controller.abort(reason);
  }
}

export class ClaimLost extends Error {}
