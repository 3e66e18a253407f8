import { readFile, stat } from 'node:fs/promises';
import { basename } from 'node:path';
import { LIMITS } from '@brood/shared/limits';

/** The files that `--attach` names, as a request holds them. */
export async function readAttachments(paths: string[] | undefined) {
  const read = async (path: string) => {
    const stats = await stat(path);
    if (!stats.isFile()) throw new Error('it is not a file');
    if (stats.size > LIMITS.messageAttachmentsBytes) {
      throw new Error(`it is over the limit of ${LIMITS.messageAttachmentsBytes} bytes`);
    }
    return { name: basename(path), content: await readFile(path, 'base64'), encoding: 'base64' as const };
  };
  const explained = (path: string) =>
    read(path).catch(({ message }) => Promise.reject(new Error(`cannot attach ${path}: ${message}`)));
  return paths && Promise.all(paths.map(explained));
}
