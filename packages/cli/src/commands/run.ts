import type { Brood, RunView } from '@brood/client';
import { type ClientFlags, findBrood } from '../connect.ts';
import { follow, report } from '../follow.ts';
import { interruptSignal } from '../interrupt-signal.ts';
import { readAttachments } from '../read-attachments.ts';
import { messageFrom } from '../read-input.ts';
import { type TaskFlags, taskFields } from '../task-flags.ts';
import { type FolderFlags, inWorkingFolder } from '../working-folder.ts';

type RunFlags = ClientFlags & TaskFlags & FolderFlags & { config?: string };

export async function run(argument: string, flags: RunFlags): Promise<void> {
  const message = await messageFrom(argument);
  const attachments = await readAttachments(flags.attach);
  const running = await findBrood(flags);
  if (running && flags.config && flags.config !== process.env.BROOD_CONFIG) {
    throw new Error('a Brood is already running, with its own configuration: leave out --config, or stop it');
  }
  const interrupted = interruptSignal();
  const ask = async (brood: Brood) => {
    interrupted.throwIfAborted();
    const start = (cwd?: string) => brood.start(message, { ...taskFields(flags), attachments, cwd });
    return follow(await inWorkingFolder(brood, flags, start), interrupted, { needsProvider: true });
  };
  report(await (running ? ask(running) : askTemporaryBrood(flags, ask)), flags);
}

async function askTemporaryBrood(flags: RunFlags, ask: (brood: Brood) => Promise<RunView>): Promise<RunView> {
  const [{ checkConfigTrust, loadConfig, prepareDataDir }, { withTemporaryBrood }] = await Promise.all([
    import('@brood/service'),
    import('../temporary-brood.ts'),
  ]);
  const loaded = await loadConfig(flags.config);
  // Record the folders that agents can write in the user's data folder, since the temporary one is deleted.
  await checkConfigTrust(loaded, await prepareDataDir(flags.data));
  return withTemporaryBrood(loaded, flags.data, ask);
}
