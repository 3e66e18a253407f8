import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import {
  isRestrictedByAppArmor,
  launchProblem,
  NOT_INSTALLED,
  type SandboxProblem,
  versionProblem,
} from './bubblewrap-advice.ts';
import { findProgram } from './system-files.ts';

/** A launch takes milliseconds. This is for one that hangs. */
const PROBE_TIMEOUT_MS = 30_000;

/** Every process dies with the first one in the namespace, and that one with bubblewrap. */
const PID_NAMESPACE = ['--unshare-pid', '--die-with-parent'];

export const ISOLATION = [
  ...PID_NAMESPACE,
  ...['--unshare-user', '--unshare-ipc', '--unshare-uts', '--unshare-cgroup-try'],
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

const WHOLE_HOST = ['--dev-bind', '/', '/', '--proc', '/proc'];
const TURN_OFF_ADVICE = 'Or set sandbox.mode to "off", to run commands on this host unconfined.';

type Probe = { program: string; problem?: undefined } | { problem: string };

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
    const printed = await run(program, ['--version']).catch(() => undefined);
    if (!printed) return unavailable(NOT_INSTALLED);
    const tooOld = versionProblem(printed.stdout, isRestricted);
    if (tooOld) return unavailable(tooOld);
    const failure = await failureOf(program, [...ISOLATION, '--unshare-net', ...WHOLE_HOST]);
    return failure === undefined ? { program } : unavailable(launchProblem(program, failure, isRestricted));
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
      if ((await failureOf(program, args)) === undefined) return [program, ...args, ...IN_NEW_SESSION];
    }
    return [];
  })();
  return hostWrapper;
}

function run(program: string, args: string[]) {
  return promisify(execFile)(program, args, { env: { PATH: '/usr/bin:/bin' }, timeout: PROBE_TIMEOUT_MS });
}

function failureOf(program: string, args: string[]): Promise<string | undefined> {
  return run(program, [...args, ...IN_NEW_SESSION, 'true']).then(
    () => undefined,
    (error: Error & { stderr?: string }) => error.stderr?.trim() || error.message,
  );
}
