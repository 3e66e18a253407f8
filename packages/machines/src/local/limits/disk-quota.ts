// Bounds the disk that a folder takes, across all the machines that write to it. No file system need have quotas.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, symlink } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { ignoring } from '@brood/shared';
import { probeSandbox } from '../bubblewrap.ts';
import { entriesOf } from '../paths.ts';
import { MB } from './limits.ts';

/** A large folder is measured less often than this, so that measuring takes a tenth of the time. */
const MIN_INTERVAL_MS = 1000;
const TIME_SHARE = 1 / 10;
/** Another process may have written meanwhile. */
const MAX_AGE_MS = 30_000;
/** Links to the folders elsewhere that count too. */
const LINKS = 'counted';
/** As root of a user namespace, `du` also enters the folders that a command has locked. */
const AS_OWNER = ['--unshare-user', '--uid', '0', '--cap-add', 'CAP_DAC_READ_SEARCH', '--ro-bind', '/', '/', '--'];

interface DiskQuotaOptions {
  folder: string;
  maxMb: number;
}

interface Usage {
  bytes: number;
  /** When it is worth measuring again. */
  dueAt: number;
  expiry: NodeJS.Timeout;
}

const known = new Map<string, Usage>();
const measuring = new Map<string, Promise<number>>();

async function measure(folder: string): Promise<number> {
  const linked = entriesOf(join(folder, LINKS)).map(({ name }) => join(folder, LINKS, name));
  const paths = [...linked, folder].filter((path) => existsSync(path));
  if (paths.length === 0) return 0;
  const probe = await probeSandbox();
  const [program = '', ...args] = [...(probe.problem === undefined ? [probe.bwrap, ...AS_OWNER] : []), 'du', '-skcH'];
  return new Promise((resolve, reject) => {
    // It fails over a file that goes meanwhile, and prints the total all the same.
    execFile(program, [...args, ...paths], { env: { PATH: '/usr/bin:/bin' }, maxBuffer: 64 * MB }, (error, stdout) => {
      const total = /^(\d+)\ttotal\n$/m.exec(stdout)?.[1];
      if (total) resolve(Number(total) * 1024);
      else reject(new Error(`The use of the disk could not be measured: ${error?.message.slice(-300)}`));
    });
  });
}

export class DiskQuota {
  readonly maxBytes: number;
  readonly #folder: string;

  constructor({ folder, maxMb }: DiskQuotaOptions) {
    this.#folder = folder;
    this.maxBytes = maxMb * MB;
  }

  get message(): string {
    return (
      `There is no room left in this guest's ${this.maxBytes / MB} MB of disk (principals.maxDiskMb). ` +
      'To free some, delete files with a command, or remove a worktree.'
    );
  }

  /** Counts a folder that lies elsewhere, for as long as it exists. */
  async include(path: string): Promise<void> {
    await mkdir(join(this.#folder, LINKS), { recursive: true });
    await symlink(path, join(this.#folder, LINKS, basename(path))).catch(ignoring('EEXIST'));
  }

  /** Waits for a measurement only if there is no recent one, or that would refuse. */
  async hasRoomFor(bytes: number): Promise<boolean> {
    const last = known.get(this.#folder);
    const fits = (used: number) => used + bytes < this.maxBytes;
    if (!last || !fits(last.bytes)) {
      // One that is under way may have begun before files were deleted.
      await measuring.get(this.#folder);
      if (!fits(await this.measure())) return false;
    } else if (Date.now() >= last.dueAt) this.measure().catch(() => {});
    const usage = known.get(this.#folder);
    if (usage) usage.bytes += bytes;
    return true;
  }

  /** Calls `stop` if the use grows beyond the limit, until the returned function is called. */
  watch(stop: () => void): () => void {
    let allowed = Math.max(this.maxBytes, known.get(this.#folder)?.bytes ?? 0);
    const timer = setInterval(async () => {
      const last = known.get(this.#folder);
      const bytes = last && Date.now() < last.dueAt ? last.bytes : await this.measure().catch(() => 0);
      if (bytes > allowed) stop();
      allowed = Math.max(this.maxBytes, Math.min(allowed, bytes));
    }, MIN_INTERVAL_MS).unref();
    return () => {
      clearInterval(timer);
      // So that the next command does not go by what was there before this one.
      if (Date.now() >= (known.get(this.#folder)?.dueAt ?? 0)) this.measure().catch(() => {});
    };
  }

  measure(): Promise<number> {
    const folder = this.#folder;
    const run = async () => {
      const startedAt = Date.now();
      const bytes = await measure(folder);
      clearTimeout(known.get(folder)?.expiry);
      const dueAt = startedAt + Math.max(MIN_INTERVAL_MS, (Date.now() - startedAt) / TIME_SHARE);
      known.set(folder, { bytes, dueAt, expiry: setTimeout(() => known.delete(folder), MAX_AGE_MS).unref() });
      return bytes;
    };
    const pending = measuring.get(folder) ?? run().finally(() => measuring.delete(folder));
    measuring.set(folder, pending);
    return pending;
  }
}
