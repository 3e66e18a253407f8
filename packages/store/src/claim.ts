import type { StreamedText } from '@brood/shared';
import { type AgendaName, globalKeys } from './keys.ts';
import type { Guard } from './writer.ts';

/** What the take of a turn or a wake reports of its run, so that cached records need not be read again. */
export interface RunVersions {
  run: number;
  sessionKey: string;
  /** As text, because it has 16 digits and Redis's JSON encoder rounds a number to 14. */
  session?: string;
  mailWeight: number;
  pendingResults: number;
}

/**
 * The right to work on one member of an agenda. Commits that name it are refused once it is lost.
 * It is aborted then, or when the work on it is told to stop.
 */
export class Claim extends AbortController {
  readonly agenda: AgendaName;
  readonly member: string;
  readonly token: string;
  /** When its last holder was last known to be working on it, if that one died or failed. */
  readonly lostAt: number | undefined;
  /** For a turn, about how many bytes its task and context have. */
  bytes = 0;
  /** For a turn, whose it is, once that is known. */
  principalId: string | undefined;
  /** A commit has given it up. */
  released = false;
  /** For a turn, gives the text of the last reply that its model began. */
  streamed: (() => StreamedText) | undefined;
  /** Brings `streamed` up to date with all that has arrived. */
  releaseText: (() => Promise<void>) | undefined;
  #versions: RunVersions | undefined;

  constructor(agenda: AgendaName, member: string, token: string, lostAt: number | undefined, versions?: RunVersions) {
    super();
    this.agenda = agenda;
    this.member = member;
    this.token = token;
    this.lostAt = lostAt;
    this.#versions = versions;
  }

  /** Gives them only once, so that a second attempt reads afresh. */
  takeVersions(): RunVersions | undefined {
    const versions = this.#versions;
    this.#versions = undefined;
    return versions;
  }
}

export const claimGuard = ({ token, agenda, member }: Claim): Guard => [
  'is',
  token,
  'HGET',
  globalKeys.held(agenda),
  member,
];

export class ClaimLost extends Error {}
