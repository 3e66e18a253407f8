import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import {
  isRestrictedByAppArmor,
  launchProblem,
  NO_NSENTER,
  NOT_INSTALLED,
  type SandboxProblem,
  versionProblem,
} from './bubblewrap-advice.ts';
import { LAUNCH_TIMEOUT_MS, type Programs, SharedNamespaces } from './namespaces.ts';
import { findProgram } from './system-files.ts';

/** Every process dies with the first one in the namespace, and that one with bubblewrap. */
const PID_NAMESPACE = ['--unshare-pid', '--die-with-parent'];

export const ISOLATION = [
  ...PID_NAMESPACE,
  ...['--unshare-user', '--unshare-uts', '--unshare-cgroup-try'],
  // Without this, root keeps the right to undo mounts.
  ...['--cap-drop', 'ALL'],
  // In a namespace of its own making, a command could rename the files that mounts protect.
  '--disable-userns',
];

/**
 * Ends bubblewrap's arguments, and gives the command a session of its own. `--new-session` would also take the
 * namespace's first process out of the group that we kill.
 */
export const IN_NEW_SESSION = ['--', 'setsid'];

const PROBE_OPTIONS = { env: { PATH: '/usr/bin:/bin' }, timeout: LAUNCH_TIMEOUT_MS };
const WHOLE_HOST = ['--dev-bind', '/', '/', '--proc', '/proc'];
const TURN_OFF_ADVICE = 'Or set sandbox.mode to "off", to run commands on this host unconfined.';

type Probe = (Programs & { problem?: undefined }) | { problem: string };

let sandbox: Promise<Probe> | undefined;
let hostWrapper: Promise<string[]> | undefined;

/** Why commands cannot be sandboxed here and what to do about it, or undefined if they can. Checked once. */
export async function sandboxProblem(): Promise<string | undefined> {
  return (await probeSandbox()).problem;
}

function unavailable({ why, commands }: SandboxProblem): Probe {
  const toRun = commands ? ` To get the sandbox on Debian or Ubuntu, run: ${commands.join(' && ')}` : '';
  return { problem: `Commands are unavailable: ${why} ${TURN_OFF_ADVICE}${toRun}` };
}

export function probeSandbox(): Promise<Probe> {
  sandbox ??= (async () => {
    if (process.platform !== 'linux')
      return unavailable({ why: 'the sandbox needs Linux. Run Brood with docker compose.' });
    const program = findProgram('bwrap');
    if (!program) return unavailable(NOT_INSTALLED);
    const isRestricted = isRestrictedByAppArmor();
    const printed = await promisify(execFile)(program, ['--version'], PROBE_OPTIONS).catch(() => undefined);
    if (!printed) return unavailable(NOT_INSTALLED);
    const tooOld = versionProblem(printed.stdout, isRestricted);
    if (tooOld) return unavailable(tooOld);
    const nsenter = findProgram('nsenter');
    if (!nsenter) return unavailable(NO_NSENTER);
    const programs = { bwrap: program, nsenter };
    const failure = await sandboxFailure(programs).catch((error: Error) => error.message);
    return failure === undefined ? programs : unavailable(launchProblem(program, failure, isRestricted));
  })();
  return sandbox;
}

/** What goes before an unsandboxed command so that even its daemons end with it. Empty where nothing can do that. */
export function probeHostWrapper(): Promise<string[]> {
  hostWrapper ??= (async () => {
    const program = findProgram('bwrap');
    if (!program) return [];
    // Root in a container needs a user namespace. Root on a host would lose its rights in one.
    for (const user of [[], ['--unshare-user']]) {
      const args = [...user, ...PID_NAMESPACE, ...WHOLE_HOST];
      if ((await failureOf([program, ...args]).catch(String)) === undefined)
        return [program, ...args, ...IN_NEW_SESSION];
    }
    return [];
  })();
  return hostWrapper;
}

/** Starts a command as a sandbox does: in namespaces of its own, inside shared ones. */
async function sandboxFailure(programs: Programs): Promise<string | undefined> {
  const namespaces = await SharedNamespaces.create(programs, { hostNetwork: false, tempBytes: 4096 });
  const descriptors: number[] = [];
  try {
    return await failureOf(
      [...namespaces.enter(descriptors), programs.bwrap, ...ISOLATION, ...WHOLE_HOST],
      descriptors,
    );
  } finally {
    for (const fd of descriptors) closeSync(fd);
    await namespaces.close();
  }
}

async function failureOf([program = '', ...args]: string[], descriptors: number[] = []): Promise<string | undefined> {
  const child = spawn(program, [...args, ...IN_NEW_SESSION, 'true'], {
    ...PROBE_OPTIONS,
    stdio: ['ignore', 'ignore', 'pipe', 'ignore', ...descriptors],
  });
  const [[code, signal], errors] = await Promise.all([once(child, 'close'), text(child.stderr as Readable)]);
  return code === 0 ? undefined : errors.trim() || `it ended with ${code ?? signal}`;
}
