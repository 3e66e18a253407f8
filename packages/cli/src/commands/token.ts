import type { TokenRecord } from '@brood/store';
import { type ClientFlags, connect } from '../connect.ts';
import { type RightsFlags, rightsFields } from '../rights-flags.ts';
import { parseStartTime } from '../start-time.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

const expiryOf = (text: string | undefined) => (text ? parseStartTime(text, Date.now(), '--expires') : undefined);

export async function create(name: string, flags: ClientFlags & RightsFlags & { scope?: string[] }) {
  const body = { name, scopes: flags.scope, ...rightsFields(flags) };
  const brood = await connect(flags);
  const created = await brood.request<TokenRecord & { token: string }>('POST', '/v1/tokens', { body });
  if (flags.json) return printJson(created);
  console.error(`Created ${created.id}, with ${created.scopes.join(', ')}. Its token is shown only this once.`);
  console.log(created.token);
}

export async function set(name: string, flags: ClientFlags & RightsFlags & { unset?: string[] }): Promise<void> {
  const cleared = Object.fromEntries((flags.unset ?? []).map((field) => [field, null]));
  const changed = await (await connect(flags)).setRights(name, { ...rightsFields(flags), ...cleared });
  if (flags.json) return printJson(changed);
  console.log(`Changed the rights of ${changed.id}, for the runs that start from now on.`);
}

export async function list(flags: ClientFlags): Promise<void> {
  const { tokens } = await (await connect(flags)).request<{ tokens: TokenRecord[] }>('GET', '/v1/tokens');
  if (flags.json) return printJson(tokens);
  if (tokens.length === 0) return console.error('No tokens yet. `brood token create NAME` makes one.');
  const rows = tokens.map(({ id, hasToken = true, revokedAt, expiresAt = Infinity, createdAt, scopes, models }) => [
    id,
    revokedAt ? 'revoked' : !hasToken ? 'no token' : expiresAt <= Date.now() ? 'expired' : 'active',
    new Date(createdAt).toISOString().slice(0, 10),
    scopes.join(','),
    oneLine(models?.join(',') ?? 'any'),
  ]);
  printTable(['NAME', 'STATE', 'CREATED', 'SCOPES', 'MODELS'], rows);
}

export async function rotate(name: string, flags: ClientFlags & { overlap?: number; expires?: string }): Promise<void> {
  const { overlap: overlapSeconds, expires } = flags;
  const expiresAt = expires === 'never' ? null : expiryOf(expires);
  const rotated = await (await connect(flags)).rotateToken(name, { overlapSeconds, expiresAt });
  if (flags.json) return printJson(rotated);
  const until = rotated.retiring.at(-1)?.expiresAt;
  const earlier = until ? `works until ${new Date(until).toISOString()}` : 'no longer works';
  console.error(`Rotated ${rotated.id}. The earlier token ${earlier}. The new one is shown only this once.`);
  console.log(rotated.token);
}

export async function revoke(name: string, flags: ClientFlags): Promise<void> {
  const revoked = await (await connect(flags)).request<TokenRecord>('DELETE', `/v1/tokens/${encodeURIComponent(name)}`);
  if (flags.json) return printJson(revoked);
  console.log(`Revoked ${revoked.id}. Its runs are being cancelled.`);
}
