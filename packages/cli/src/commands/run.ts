import type { Brood, RunView } from '@brood/client';
import { type ClientFlags, findBrood } from '../connect.ts';
import { follow, report } from '../follow.ts';
import { interruption } from '../interrupt-signal.ts';
import { messageFrom } from '../read-input.ts';
import { type TaskFlags, taskFields } from '../task-flags.ts';

type RunFlags = ClientFlags & TaskFlags & { config?: string };

export async function run(argument: string, flags: RunFlags): Promise<void> {
  const message = await messageFrom(argument);
  const running = await findBrood(flags);
  if (running && flags.config && flags.config !== process.env.BROOD_CONFIG) {
    throw new Error('a Brood is already running, with its own configuration: leave out --config, or stop it');
  }
  const interrupted = interruption();
  const ask = async (brood: Brood) => {
    interrupted.throwIfAborted();
    return follow(await brood.start(message, taskFields(flags)), interrupted, { needsProvider: true });
  };
  report(await (running ? ask(running) : askOwnBrood(flags, ask)), flags);
}

async function askOwnBrood(flags: RunFlags, ask: (brood: Brood) => Promise<RunView>): Promise<RunView> {
  const [{ checkConfigTrust, loadConfig, prepareDataDir }, { withOwnBrood }] = await Promise.all([
    import('@brood/service'),
    import('../temporary-brood.ts'),
  ]);
  const loaded = await loadConfig(flags.config);
  // Where agents have been able to write is remembered in the user's data folder, as the occasion's own is thrown away.
  await checkConfigTrust(loaded, await prepareDataDir(flags.data));
  return withOwnBrood(loaded, flags.data, ask);
}
