import type { ReloadView } from '@brood/shared';
import { type ClientFlags, connect } from '../connect.ts';
import { oneLine, printJson } from '../terminal/text.ts';

function describe({ outcome, config: { id, error, needsRestart } }: ReloadView['members'][number]): string {
  if (outcome === 'no_answer') return `did not answer; it had configuration ${id}`;
  if (outcome === 'refused') return `keeps configuration ${id}: ${error}`;
  return `has configuration ${id}${needsRestart ? `; restart it for the changes under ${needsRestart.join(' and ')}` : ''}`;
}

export async function reload(flags: ClientFlags): Promise<void> {
  const { members } = await (await connect(flags)).request<ReloadView>('POST', '/v1/fleet/reload');
  if (flags.json) printJson(members);
  else for (const member of members) console.log(oneLine(`${member.name} on ${member.host} ${describe(member)}`));
  const failures = members.filter(({ outcome }) => outcome !== 'reloaded').length;
  if (failures > 0) throw new Error(`${failures} of ${members.length} did not reload`);
}
