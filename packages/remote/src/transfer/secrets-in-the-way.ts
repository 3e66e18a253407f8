// A hidden secret file is in no state, so no commit can keep it when the machine's work replaces it.
import { mkdir, mkdtemp, rename } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { hiddenIn, isWithin, scanFolder } from '@brood/machines';
import type { Checkout } from '@brood/shared';

/** The secret files that a transfer's sandbox hides, by their paths. */
export async function findHiddenSecrets({ path: root, secrets }: Checkout): Promise<string[]> {
  if (!secrets) return [];
  const isHidden = hiddenIn(root, secrets);
  const { files } = await scanFolder(root, new Set());
  return files.map(({ path }) => path).filter((path) => isHidden(Buffer.from(relative(root, path)).toString('latin1')));
}

/**
 * Moves those of `hidden` that the `changed` names would replace to a new folder in the checkout, which it returns.
 * They keep their names there, and so stay secret.
 */
export async function moveAside(root: string, hidden: string[], changed: string[]): Promise<string | undefined> {
  const paths = changed.map((name) => join(root, name));
  const inTheWay = hidden.filter((secret) => paths.some((path) => isWithin(path, secret) || isWithin(secret, path)));
  if (inTheWay.length === 0) return undefined;
  const folder = await mkdtemp(join(root, 'displaced-secrets-'));
  for (const secret of inTheWay) {
    const target = join(folder, relative(root, secret));
    await mkdir(dirname(target), { recursive: true });
    await rename(secret, target);
  }
  return folder;
}
