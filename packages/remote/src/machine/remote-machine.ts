import { randomUUID } from 'node:crypto';
import { type Machine, ProcessTable } from '@brood/machines';
import { search } from '@brood/machines/search';
import type { Address, Profile } from '@brood/shared';
import { RemoteConnection } from '../connection/connection.ts';
import { RemoteFiles, type RemotePlace } from './files.ts';
import { RemoteProcess } from './process.ts';
import { findRipgrep, remoteSearchRoot } from './search-root.ts';

/**
 * A placed machine. It does no I/O until used, and closing it leaves the connection for the next turn. Any call,
 * and a process's `collect`, may throw `MachineLost`.
 */
export function remoteMachine(address: Address, profile: Profile, place: RemotePlace): Machine {
  const connection = new RemoteConnection(address, profile);
  const files = new RemoteFiles(connection, address.name, place);
  const processes = new ProcessTable();
  let ripgrep: string | undefined;
  return {
    readFile: (path) => files.read(path),
    writeFile: (path, content) => files.write(path, content),
    updateFile: (path, change, options) => files.update(path, change, options?.create),
    realPath: (path) => files.realPath(path),
    listFolder: (path) => files.list(path),
    search: (query) =>
      search(query, async (path) => {
        const found = await files.findFileOrFolder(path);
        ripgrep ??= await findRipgrep(connection, address.folder);
        return remoteSearchRoot(connection, ripgrep, found, query.signal);
      }),
    async start(command) {
      processes.checkCanStart(command);
      const workdir = await files.findFolder(command.workdir ?? '.');
      const tag = `${address.name}/${randomUUID()}`;
      return processes.start(command, (id) => new RemoteProcess(id, command, connection, { workdir, tag }));
    },
    backgroundProcesses: () => processes.background(),
    close: () => processes.close(),
  };
}
