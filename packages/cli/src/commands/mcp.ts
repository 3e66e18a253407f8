import { resolve } from 'node:path';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { RESTART_AFTER_MS, startInBackground } from '../background.ts';
import { type ClientFlags, findBrood, locateBrood } from '../connect.ts';
import { relay } from '../mcp/relay.ts';
import type { ServeFlags } from '../start-brood.ts';

async function start(flags: ServeFlags): Promise<boolean> {
  const started = await startInBackground(flags, { unasked: true });
  if (!started) return false;
  console.error(
    `Started Brood at ${started.url}. It stays up so that children outlive this client; stop it with \`kill ${started.pid}\`. Its log is ${started.logFile}.`,
  );
  return true;
}

export async function mcp(flags: ClientFlags & ServeFlags & { project: string | false }): Promise<void> {
  const startedHere = !(await findBrood(flags)) && (await start(flags));

  async function locate(downForMs: number) {
    // A Brood started elsewhere has an unknown configuration, and its runs must not continue under this one.
    if (startedHere && downForMs > RESTART_AFTER_MS) await start(flags);
    return locateBrood(flags);
  }

  // Work in progress continues without the client.
  process.stdin.on('end', () => process.stdout.write('', () => process.exit(0)));
  process.stdout.on('error', () => process.exit(0));
  await relay(new StdioServerTransport(), { locate, project: flags.project ? resolve(flags.project) : undefined });
}
