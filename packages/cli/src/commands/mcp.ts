import { resolve } from 'node:path';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { type ClientFlags, findBrood, locateBrood } from '../connect.ts';
import { startInBackground } from '../mcp/background.ts';
import { relay } from '../mcp/relay.ts';
import type { ServeFlags } from '../start-brood.ts';

/** Time for whoever stopped Brood to restart it themselves. */
const RESTART_AFTER_MS = 5000;

export async function mcp(flags: ClientFlags & ServeFlags & { project: string | false }): Promise<void> {
  const startedHere = !(await findBrood(flags)) && (await startInBackground(flags));

  async function locate(downForMs: number) {
    // A Brood started elsewhere has an unknown configuration, and its runs must not continue under this one.
    if (startedHere && downForMs > RESTART_AFTER_MS) await startInBackground(flags);
    return locateBrood(flags);
  }

  // Work in progress continues without the client.
  process.stdin.on('end', () => process.stdout.write('', () => process.exit(0)));
  process.stdout.on('error', () => process.exit(0));
  await relay(new StdioServerTransport(), { locate, project: flags.project ? resolve(flags.project) : undefined });
}
