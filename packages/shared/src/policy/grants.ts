// The agents, projects, added tools, destinations and workspace that a principal has been granted.

import type { Config } from '../config/config.ts';
import type { DeliverTo } from '../config/deliver-to.ts';
import { GUEST_SCOPES, type Rights } from '../config/principals.ts';
import { isBuiltInTool } from '../config/tool-names.ts';
import type { Principal } from '../records/authority.ts';
import { forbidden, type Refusal } from '../refusal.ts';
import { matchesAny } from '../text.ts';
import { isGuest, QUEUE_PRINCIPAL_ID } from './access.ts';

/** A guest that has only what it was granted. Queue producers are the operator's own services, and by default have all. */
export const isTenant = (principal: Principal): boolean => principal.id !== QUEUE_PRINCIPAL_ID && isGuest(principal);

/** Only a guest is always sandboxed, so nothing would keep anyone else in a folder. */
export const hasOwnWorkspace = (principal: Principal): boolean =>
  principal.workspace === undefined ? isTenant(principal) : principal.workspace === 'own' && isGuest(principal);

/** A guest has the rights under `principals.guest` wherever it has none of its own. */
export const withGuestDefaults = ({ principals }: Config, principal: Principal): Principal =>
  isTenant(principal) ? { ...principals.guest, ...principal } : principal;

type NameGrant = 'models' | 'agents' | 'projects' | 'tools';

/** Absent where it has all. */
const patternsOf = (principal: Principal, grant: NameGrant): string[] | undefined =>
  principal[grant] ?? ((grant === 'projects' || grant === 'tools') && isTenant(principal) ? [] : undefined);

export function isGranted(principal: Principal, grant: NameGrant, name: string): boolean {
  const patterns = patternsOf(principal, grant);
  return !patterns || matchesAny(patterns, name);
}

export const grantedOf = <T extends { id: string }>(principal: Principal, grant: NameGrant, all: Iterable<T>): T[] =>
  [...all].filter(({ id }) => isGranted(principal, grant, id));

export const grantedAgents = ({ agents }: Config, principal: Principal): string[] =>
  [...agents.keys()].filter((id) => isGranted(principal, 'agents', id));

export const mayHaveProjects = (principal: Principal): boolean => patternsOf(principal, 'projects')?.length !== 0;

/** Built-in tools need no grant. */
export const hasToolGrant = (principal: Principal, tool: string): boolean =>
  isGranted(principal, 'tools', tool) || isBuiltInTool(tool);

const ANYWHERE = [{ queue: '*' }, { webhook: '*' }];

const destinationsOf = (principal: Principal): NonNullable<Rights['deliverTo']> =>
  principal.deliverTo ?? (isTenant(principal) ? [] : ANYWHERE);

export const mayDeliverTo = (principal: Principal, to: DeliverTo): boolean =>
  destinationsOf(principal).some(({ queue, webhook }) =>
    'queue' in to ? queue && matchesAny([queue], to.queue) : webhook && matchesAny([webhook], to.webhook),
  );

const REFUSAL_CODES = {
  agents: 'agent_not_allowed',
  projects: 'project_not_allowed',
  deliverTo: 'deliver_to_not_allowed',
};

/** It reads the same whether or not the thing exists. `field` is what the request calls it. */
export function notGranted(
  { id, via }: Principal,
  grant: keyof typeof REFUSAL_CODES,
  field: string,
  what: unknown,
): Refusal {
  const who = via === undefined ? id : grant === 'deliverTo' ? via : `${id}, or ${via} which acts for it,`;
  const error = `${field}: ${who} has not been granted ${JSON.stringify(what)}. An admin can add it to \`${grant}\` of its token or role.`;
  return forbidden(REFUSAL_CODES[grant], error);
}

/** The patterns of each list that the other covers whole. */
function commonPatterns(a: string[] | undefined, b: string[] | undefined): string[] | undefined {
  if (!a || !b) return a ?? b;
  return [...new Set([...a.filter((one) => matchesAny(b, one)), ...b.filter((one) => matchesAny(a, one))])];
}

/** The guest, as a caller acts for it. It has nothing that the caller lacks, and results go where the caller may send them. */
export function actingFor(caller: Principal, guest: Principal): Principal {
  const common = (grant: NameGrant) => commonPatterns(patternsOf(caller, grant), patternsOf(guest, grant));
  const unlessEmpty = (patterns?: string[]) => (patterns?.length || !isTenant(guest) ? patterns : undefined);
  return {
    id: guest.id,
    scopes: GUEST_SCOPES,
    models: common('models'),
    agents: common('agents'),
    projects: unlessEmpty(common('projects')),
    tools: unlessEmpty(common('tools')),
    deliverTo: destinationsOf(caller),
    workspace: hasOwnWorkspace(caller) ? 'own' : guest.workspace,
    budget: guest.budget,
    via: caller.id,
  };
}
