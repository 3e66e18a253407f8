// Where a turn's tools run, and the files that it starts with.

import { statSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { localMachine, type Machine } from '@brood/machines';
import { attachmentsFolder, type ServiceContext } from '@brood/service';
import { type Actor, type Agent, bootstrapFileNames, cut, isReadOnly, isSandboxed, own } from '@brood/shared';
import { RunFailure } from './failure.ts';
import { awaitLent } from './lent-place.ts';

/** No character takes more. */
const MAX_UTF8_BYTES = 4;

function machineHere({ dataDir, secretPaths }: ServiceContext, actor: Actor): Machine {
  const { agent, session } = actor;
  const { root = agent.workspace, cwd, readable = [], writable } = session.place ?? {};
  return localMachine({
    root,
    cwd,
    readable: session.attachmentsId ? [...readable, attachmentsFolder(dataDir, session.attachmentsId)] : readable,
    writable,
    // A repository's set-up script runs with the network, so no session that works in the source may write it.
    frozen: session.place?.worktreeOf ? [] : ['.brood'],
    // A workspace's is among those already, and a worktree has only what the user chose to put there.
    hidden:
      session.place?.project && !session.place.worktreeOf
        ? [...secretPaths, join(root, '.env'), join(cwd ?? root, '.env')]
        : secretPaths,
    readOnly: isReadOnly(agent, session),
    sandbox: isSandboxed(actor) && { network: agent.sandbox.network },
  });
}

/** The way to the machine on which a session's tools run. One that is placed never falls back to this host. */
export async function findMachine(context: ServiceContext, actor: Actor, signal: AbortSignal): Promise<() => Machine> {
  const { session, config } = actor;
  const withReady = (kind: 'worktree' | 'machine', key: string) =>
    key === session.key ? session : awaitLent(context, kind, key, signal);
  const ownerKey = session.machineOf ?? session.place?.worktreeOf;
  if (ownerKey !== undefined) await withReady('worktree', ownerKey);
  if (!session.machineOf) return () => machineHere(context, actor);

  const { worktree, placement } = await withReady('machine', session.machineOf);
  const profile = own(config.cloudWorkers.profiles, placement?.profileId ?? '');
  if (worktree?.status !== 'ready' || placement?.machine.status !== 'ready' || !profile) {
    throw new RunFailure(
      'workplace_gone',
      `Its machine is gone, or its profile "${placement?.profileId}" is no longer configured.`,
    );
  }
  const { address } = placement.machine;
  const { placeOn, remoteMachine } = await import('@brood/remote');
  return () => remoteMachine(address, profile, placeOn(address, worktree.checkout));
}

/** Puts a spawn's attachments on disk, whole or not at all. */
export async function stageAttachments({ dataDir, store }: ServiceContext, id: string): Promise<void> {
  const folder = attachmentsFolder(dataDir, id);
  if (statSync(folder, { throwIfNoEntry: false })) return;
  await mkdir(dirname(folder), { recursive: true });
  const draft = await mkdtemp(`${folder}-`);
  try {
    for (const { path, base64 } of (await store.records.attachments(id)) ?? []) {
      await mkdir(dirname(join(draft, path)), { recursive: true });
      await writeFile(join(draft, path), base64, { encoding: 'base64', mode: 0o444 });
    }
    await rename(draft, folder);
  } finally {
    await rm(draft, { recursive: true, force: true });
  }
}

/** Changes when the file does. There is none for what cannot be reached, such as a loop of links that a child made. */
function stampOf(path: string): string | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats && `${stats.ino} ${stats.size} ${stats.ctimeMs}`;
  } catch {
    return undefined;
  }
}

/** The workspace's instruction files, read again only when they change. */
export class BootstrapFiles {
  readonly #secretPaths: string[];
  readonly #known = new Map<string, { stamp: string; text: Promise<string> }>();

  constructor(secretPaths: string[]) {
    this.#secretPaths = secretPaths;
  }

  async of({ agent, session }: Actor): Promise<{ name: string; text: string }[]> {
    const files = [];
    for (const name of bootstrapFileNames(session)) {
      const stamp = stampOf(join(agent.workspace, name));
      const text = stamp && (await this.#text(agent, name, stamp));
      if (text) files.push({ name, text });
    }
    return files;
  }

  #text(agent: Agent, name: string, stamp: string): Promise<string> {
    const key = `${agent.id} ${name}`;
    const known = this.#known.get(key);
    if (known?.stamp === stamp) return known.text;
    // A child can write these files, so they are read as its tools would read them: a link to a secret gives nothing.
    const text = this.#read(agent, name).catch(() => {
      this.#known.delete(key);
      return '';
    });
    this.#known.set(key, { stamp, text });
    return text;
  }

  async #read({ workspace, bootstrapMaxChars: max }: Agent, name: string): Promise<string> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of localMachine({ root: workspace, hidden: this.#secretPaths, sandbox: false }).readFile(
      name,
    )) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > max * MAX_UTF8_BYTES) break;
    }
    const text = new TextDecoder().decode(Buffer.concat(chunks)).replaceAll('\r\n', '\n').trim();
    return text.length > max ? `${cut(text, max)}\n[Cut at ${max} characters. Read the file for the rest.]` : text;
  }
}
