import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type ChecksView, type MemberView, nameOfNeed, type ReloadView } from '@brood/shared';
import type { Store } from '@brood/store';

/** A reload reads a few files, so a process that takes longer is frozen or cut off. */
const RELOAD_TIMEOUT_MS = 10_000;
const POLL_MS = 50;
/** A check may have to sign in to a cloud, and then call it. */
const CHECKS_TIMEOUT_MS = 30_000;

/** One that has yet to say what it has is left out. */
export function memberViews({ fleet }: Store): MemberView[] {
  return Object.entries(fleet.members).flatMap(([id, { name, host, services, at }]) => {
    const profile = fleet.profiles.get(id);
    if (!profile) return [];
    const { version, config, offers, folders } = profile;
    const byKind = Map.groupBy(offers, (need) => need.slice(0, need.indexOf(' ')));
    const names = Object.fromEntries([...byKind].map(([kind, needs]) => [kind, needs.map(nameOfNeed)]));
    return { id, name, host, services, heardAt: at, version, config: { ...config, names }, folders };
  });
}

export async function checkFleet(store: Store): Promise<ChecksView> {
  await store.fleet.refresh();
  const members = memberViews(store);
  const findings = await store.selfChecks.ask(
    members.map(({ id }) => id),
    CHECKS_TIMEOUT_MS,
  );
  return { members: members.map((member) => ({ ...member, findings: findings.get(member.id) })) };
}

/** Has every process read its own configuration file again, and waits for what each made of it. */
export async function reloadFleet(store: Store): Promise<ReloadView> {
  const { fleet } = store;
  await fleet.refresh();
  const [reloadId, asked] = [randomUUID(), new Set(memberViews(store).map(({ id }) => id))];
  const deadline = store.now() + RELOAD_TIMEOUT_MS;
  fleet.askToReload(reloadId);
  for (;;) {
    await sleep(POLL_MS);
    await fleet.refresh();
    const members = memberViews(store)
      .filter(({ id }) => asked.has(id))
      .map((member): ReloadView['members'][number] => {
        if (!fleet.profiles.get(member.id)?.reloadIds?.includes(reloadId)) return { ...member, outcome: 'no_answer' };
        return { ...member, outcome: member.config.error === undefined ? 'reloaded' : 'refused' };
      });
    if (store.now() >= deadline || members.every(({ outcome }) => outcome !== 'no_answer')) return { members };
  }
}
