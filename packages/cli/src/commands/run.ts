import type { Brood, RunView } from '@brood/client';
import { type ClientFlags, findBrood, refuseOtherConfig } from '../connect.ts';
import { follow, report } from '../follow.ts';
import { interruptSignal } from '../interrupt-signal.ts';
import { readAttachments } from '../read-attachments.ts';
import { messageFrom } from '../read-input.ts';
import { type TaskFlags, taskFields } from '../task-flags.ts';
import { canAsk } from '../terminal/ask.ts';
import { type FolderFlags, inWorkingFolder } from '../working-folder.ts';

type RunFlags = ClientFlags & TaskFlags & FolderFlags & { config?: string };

export async function run(argument: string, flags: RunFlags): Promise<void> {
  const message = await messageFrom(argument);
  const attachments = await readAttachments(flags.attach);
  const running = await findBrood(flags);
  if (running) refuseOtherConfig(flags);
  const interrupted = interruptSignal();
  const ask = async (brood: Brood, dataDir?: string) => {
    interrupted.throwIfAborted();
    const start = (cwd?: string) =>
      brood.start(message, { ...taskFields(flags), attachments, cwd, attended: canAsk() || undefined });
    const handle = await inWorkingFolder(brood, flags, start);
    return follow(brood, handle, interrupted, { needsProvider: true, flags: dataDir ? { data: dataDir } : flags });
  };
  report(await (running ? ask(running) : askTemporaryBrood(flags, ask)), flags);
}

async function askTemporaryBrood(
  flags: RunFlags,
  ask: (brood: Brood, dataDir: string) => Promise<RunView>,
): Promise<RunView> {
  const [{ checkConfigTrust, loadConfig, prepareDataDir }, { withTemporaryBrood }] = await Promise.all([
    import('@brood/service'),
    import('../temporary-brood.ts'),
  ]);
  const loaded = await loadConfig(flags.config);
  // Record the folders that agents can write in the user's data folder, since the temporary one is deleted.
  await checkConfigTrust(loaded, await prepareDataDir(flags.data));
  return withTemporaryBrood(loaded, flags.data, ask);
}
