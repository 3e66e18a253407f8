// Where the running processes differ from one another, and what waits because of it.
import type { FleetView, MemberView } from '@brood/shared';
import { pluralise } from '../terminal/format.ts';
import { type Finding, findingsOf } from './finding.ts';

const nameOf = ({ name, host }: MemberView): string => `${name} on ${host}`;

export function listed(members: MemberView[]): string {
  const groups = [...Map.groupBy(members, nameOf)];
  return groups.map(([name, { length }]) => (length > 1 ? `${length} × ${name}` : name)).join(', ');
}

function checkConfigurations({ members }: FleetView): Finding[] {
  const { ok, warn, fail } = findingsOf('processes');
  const alike = Map.groupBy(members, ({ version, config }) => `version ${version}, configuration ${config.id}`);
  const fix = 'That is normal during a deploy. Otherwise give them the same file, and run `brood reload`.';
  const groups = [...alike].map(([what, some], index) => {
    const detail = `${what}: ${listed(some)}`;
    return alike.size === 1 ? ok(detail) : warn(detail, index === alike.size - 1 ? fix : undefined);
  });
  const refused = [...Map.groupBy(members, ({ config }) => config.error)].flatMap(([error, some]) =>
    error
      ? fail(`the last reload was refused by ${listed(some)}: ${error}`, 'Mend the file, and run `brood reload`.')
      : [],
  );
  const stale = members.filter(({ config }) => config.needsRestart);
  const sections = [...new Set(stale.flatMap(({ config }) => config.needsRestart))].join(' and ');
  const restarts = sections
    ? [warn(`the changes under ${sections} are not in force`, `Restart ${listed(stale)}.`)]
    : [];
  return [...groups, ...refused, ...restarts];
}

function checkFoldersAtSamePath({ members }: FleetView): Finding[] {
  // Each host has a data folder of its own.
  const sightings = members.flatMap((member) => member.folders.slice(1).map((folder) => ({ ...folder, member })));
  return [...Map.groupBy(sightings, ({ path }) => path)].flatMap(([path, some]) => {
    const byId = [...Map.groupBy(some, ({ id }) => id)];
    if (byId.length === 1) return [];
    const where = byId.map(([id, seen]) => `${id} for ${listed(seen.map(({ member }) => member))}`).join('; ');
    const fix =
      'A tree stays with the one that it began in. If they are one shared folder, put a name in its .brood/folder-id.';
    return findingsOf('folders').warn(`${path} is ${byId.length} different folders: ${where}`, fix);
  });
}

export const checkFleet = (fleet: FleetView): Finding[] => [
  ...checkConfigurations(fleet),
  ...checkFoldersAtSamePath(fleet),
  ...fleet.blocked.map(({ count, reason }) =>
    findingsOf('waiting').fail(`${pluralise(count, 'item')} waiting for ${reason}`, 'Start one, and the work goes on.'),
  ),
];
