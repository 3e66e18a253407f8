import { resolve } from 'node:path';
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio';
import { type ClientFlags, findBrood, locateBrood } from '../connect.ts';
import { startInBackground } from '../mcp/background.ts';
import { relay } from '../mcp/relay.ts';
import type { ServeFlags } from '../start-brood.ts';

/** Time for whoever stopped Brood to start it again in their own way. */
const REVIVE_AFTER_MS = 5000;

export async function mcp(flags: ClientFlags & ServeFlags & { project: string | false }): Promise<void> {
  const startedHere = !(await findBrood(flags)) && (await startInBackground(flags));

  async function locate(downForMs: number) {
    // Another's Brood has a configuration that is not known here, and its runs must not go on under this one.
    if (startedHere && downForMs > REVIVE_AFTER_MS) await startInBackground(flags);
    return locateBrood(flags);
  }

  // Whatever is in hand goes on without the client.
  process.stdin.on('end', () => process.stdout.write('', () => process.exit(0)));
  process.stdout.on('error', () => process.exit(0));
  await relay(new StdioServerTransport(), { locate, project: flags.project ? resolve(flags.project) : undefined });
}
