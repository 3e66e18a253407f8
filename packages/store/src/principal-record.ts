// What is stored of a principal, and the rights that follow from it.
import {
  type Config,
  GUEST_SCOPES,
  invalid,
  own,
  type Principal,
  type Rights,
  refuse,
  roleSchema,
  withGuestDefaults,
  without,
  workspaceProblem,
} from '@brood/shared';

export interface TokenRecord extends Principal {
  role?: string;
  createdAt: number;
  revokedAt?: number;
  /** How often its token has been rotated, and when last. */
  generation?: number;
  rotatedAt?: number;
  /** Its earlier tokens that still worked after that, and until when. */
  retiring?: { generation: number; expiresAt: number }[];
  /** An admin has given it rights, and no token. */
  hasToken?: false;
}

/** It holds only the rights that were given to the principal itself, so that the others can follow its role. */
export interface StoredPrincipal extends TokenRecord {
  /** The role as it was, for when it has left the configuration. */
  roleRights?: Rights;
  /** A hash of the request that made its token. */
  fingerprint?: string;
}

/** `null` takes a field away. */
export type RightsChange = { [Field in keyof Rights]?: Rights[Field] | null } & { role?: string | null };

/** The record with all the rights that it has now. */
export function withCurrentRights(
  config: Config,
  { roleRights, fingerprint, ...record }: StoredPrincipal,
): TokenRecord {
  const role = record.role === undefined ? undefined : (own(config.principals.roles, record.role) ?? roleRights);
  return { ...withGuestDefaults(config, { ...role, ...record }), ...record, expiresAt: record.expiresAt };
}

export const principalIn = (record: TokenRecord): Principal =>
  Object.fromEntries(
    Object.entries(record).filter(([key]) => key === 'id' || key in roleSchema.shape),
  ) as unknown as Principal;

export const newGuest = (id: string, createdAt: number): StoredPrincipal => ({
  id,
  scopes: GUEST_SCOPES,
  createdAt,
  hasToken: false,
});

/** A role's scopes and expiry are copied, so that no later edit of the configuration promotes or revives a token. */
export function applyRightsChange(config: Config, before: StoredPrincipal, change: RightsChange): StoredPrincipal {
  const { role } = change;
  const roleRights = role
    ? (own(config.principals.roles, role) ??
      refuse(invalid('unknown_role', `role: "${role}" is not under principals.roles.`)))
    : undefined;
  const ofRole = roleRights && {
    roleRights,
    scopes: roleRights.scopes,
    expiresAt: roleRights.expiresAt ?? before.expiresAt,
  };
  const fields = { ...before, ...ofRole, ...change };
  const cleared = Object.entries(fields).flatMap(([key, value]) => (value === null ? key : []));
  const after = without(fields, role === null ? [...cleared, 'roleRights'] : cleared) as unknown as StoredPrincipal;
  const problem = workspaceProblem(withCurrentRights(config, after));
  return problem ? refuse(invalid('invalid_request', `${problem}.`)) : after;
}
