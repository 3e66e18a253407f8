// Which conversation `--continue` comes back to: for each folder, the one that was last used there.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { prepareDataDir, writeFileAtomically } from '@brood/service/data-folder';
import type { ClientFlags } from '../connect.ts';

async function fileOf({ data, url }: ClientFlags): Promise<string> {
  const name = createHash('sha256').update(JSON.stringify([process.cwd(), url]));
  return join(await prepareDataDir(data), 'chats', name.digest('hex'));
}

export async function lastConversation(flags: ClientFlags): Promise<string | undefined> {
  const file = await fileOf(flags);
  return existsSync(file) ? readFile(file, 'utf8') : undefined;
}

export async function rememberConversation(flags: ClientFlags, sessionKey: string): Promise<void> {
  const file = await fileOf(flags);
  await mkdir(dirname(file), { recursive: true });
  await writeFileAtomically(file, sessionKey);
}
