// What the running processes find when they check themselves.
import type { Brood } from '@brood/client';
import type { ChecksView, Finding } from '@brood/shared';
import { findingsOf } from './finding.ts';
import { listed } from './fleet.ts';

/** Each finding once. It names its processes where others that made the same check did not find the same. */
function merged({ members }: ChecksView): Finding[] {
  const all = members.flatMap((member) => member.findings?.map((finding) => ({ finding, member })) ?? []);
  return [...Map.groupBy(all, ({ finding }) => JSON.stringify(finding)).values()].flatMap((same) => {
    const finding = same[0]?.finding;
    if (!finding) return [];
    const checkers = new Set(all.filter((one) => one.finding.check === finding.check).map(({ member }) => member));
    const where = listed(same.map(({ member }) => member));
    return same.length === checkers.size ? finding : { ...finding, detail: `${where}: ${finding.detail}` };
  });
}

/** Nothing, if no executor has checked its configuration. */
export async function checkProcesses(brood: Brood): Promise<Finding[] | undefined> {
  const view = await brood.request<ChecksView>('GET', '/v1/fleet/checks');
  const findings = merged(view);
  if (!findings.some(({ check }) => check === 'configuration')) return undefined;
  const silent = view.members.filter((member) => !member.findings);
  if (silent.length === 0) return findings;
  return [...findings, findingsOf('processes').warn(`no answer from ${listed(silent)}`, 'See its log.')];
}
