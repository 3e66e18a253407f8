// Decides whether this process does a piece of work, or passes it on to one that has what it needs.
import { type Blocked, isKind, isOffered, type Need, nameOfNeed, PassOn } from '@brood/shared';
import type { Fleet } from './fleet.ts';
import type { FolderRegistry } from './folder-registry.ts';
import type { AgendaName } from './keys.ts';
import type { KnownProfile } from './profiles.ts';

/** Names the queue in which work waits, with all other work that has these needs. */
export const queueOf = ({ needs, blocked }: PassOn): string =>
  JSON.stringify({ needs, isBlocked: blocked !== undefined });

const parseQueue = (queue: string): { needs: Need[]; isBlocked: boolean } => JSON.parse(queue);

export class Needs {
  readonly #fleet: Fleet;
  readonly #folders: FolderRegistry;

  constructor(fleet: Fleet, folders: FolderRegistry) {
    this.#fleet = fleet;
    this.#folders = folders;
  }

  /**
   * Throws `PassOn` unless this process meets every need. One that no configuration in the fleet has is let through,
   * for the caller to fail or refuse in its own words.
   */
  async require(service: AgendaName, needs: Need[]): Promise<void> {
    const fleet = this.#fleet;
    const lacking = needs.filter((need) => !isOffered(fleet.profile.has, need));
    if (lacking.length === 0) return;
    // Policies often name tools that nobody has, and a turn can do without one, so that is not worth a round trip.
    if (lacking.some((need) => !isKind(need, 'tool') && !this.#isInFleet(need))) await fleet.refresh();
    if (this.#meets(fleet.profile, needs)) return;
    const real = [...new Set(needs.filter((need) => this.#exists(need)))].sort();
    const isMet = this.replicasFor(service, real).length > 0;
    throw new PassOn(real, isMet ? undefined : await this.explain(service, real));
  }

  hasAll(needs: Need[]): boolean {
    const { profile } = this.#fleet;
    return needs.every((need) => isOffered(profile.has, need) || this.#succeeds(profile, need));
  }

  /** The ids of the processes that run a service and meet these needs. */
  replicasFor(service: AgendaName, needs: Need[]): string[] {
    const { members, profiles } = this.#fleet;
    return Object.keys(members).filter((id) => {
      const profile = profiles.get(id);
      return members[id]?.services[service] !== undefined && profile && this.#meets(profile, needs);
    });
  }

  /** Work whose replica has gone since it was passed on is taken by any other, which records what it now waits for. */
  takesFrom(service: AgendaName, queue: string): boolean {
    const { needs, isBlocked } = parseQueue(queue);
    return this.#meets(this.#fleet.profile, needs) || (!isBlocked && this.replicasFor(service, needs).length === 0);
  }

  async explain(service: AgendaName, needs: Need[]): Promise<Blocked> {
    const unmet = needs.filter((need) => this.replicasFor(service, [need]).length === 0);
    // If each is met somewhere, it is their combination that is not.
    const named = unmet.length > 0 ? unmet : needs;
    const names = await Promise.all(named.map((need) => this.#describe(need)));
    return {
      for: named.some((need) => isKind(need, 'folder')) ? 'folder' : 'configuration',
      reason: `a ${service} that has ${names.join(' and ')}`,
    };
  }

  /** How much work was passed on, and waits for a process that is there to have room. */
  countPassedOn(service: AgendaName): number {
    const queues = Object.entries(this.#fleet.passedOn[service] ?? {});
    const met = queues.filter(([queue]) => this.replicasFor(service, parseQueue(queue).needs).length > 0);
    return met.reduce((sum, [, count]) => sum + count, 0);
  }

  /** How much work waits for a process that is not there, and for what. */
  async blocked(): Promise<(Blocked & { service: string; count: number })[]> {
    const queues = Object.entries(this.#fleet.passedOn).flatMap(([name, counts]) =>
      Object.entries(counts).map(([queue, count]) => ({ service: name as AgendaName, count, ...parseQueue(queue) })),
    );
    const unmet = queues.filter(({ service, needs }) => this.replicasFor(service, needs).length === 0);
    const explained = await Promise.all(
      unmet.map(async ({ service, needs, count }) => ({ service, count, ...(await this.explain(service, needs)) })),
    );
    const byReason = new Map<string, (typeof explained)[number]>();
    for (const one of explained)
      byReason.set(one.reason, { ...one, count: one.count + (byReason.get(one.reason)?.count ?? 0) });
    return [...byReason.values()];
  }

  async #describe(need: Need): Promise<string> {
    if (!isKind(need, 'folder')) return `the ${need.replace(' ', ' "')}" in its configuration`;
    const id = nameOfNeed(need);
    const folder = await this.#folders.find(id);
    return folder ? `the folder ${folder.path} of ${folder.host} (id ${id})` : `the folder with the id ${id}`;
  }

  #meets(profile: KnownProfile, needs: Need[]): boolean {
    return needs.every((need) => isOffered(profile.has, need) || !this.#exists(need) || this.#succeeds(profile, need));
  }

  /** The operator has given its agents another workspace, and no process is left that has the old one. */
  #succeeds({ formerFolders }: KnownProfile, need: Need): boolean {
    return isKind(need, 'folder') && formerFolders.includes(nameOfNeed(need)) && !this.#isInFleet(need);
  }

  /** A folder is still there while its host is down. */
  #exists(need: Need): boolean {
    return isKind(need, 'folder') || this.#isInFleet(need) || isOffered(this.#fleet.latestOffers, need);
  }

  #isInFleet(need: Need): boolean {
    return this.#fleet.profiles.values().some(({ has }) => isOffered(has, need));
  }
}
