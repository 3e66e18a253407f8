// The oldest safe bubblewrap, and what to run on a host whose bubblewrap is older or cannot make a sandbox.

import { readFileSync, realpathSync } from 'node:fs';
import { shellQuoted } from '@brood/shared';

/**
 * Older ones follow a link out of the sandbox when they make a mount point (CVE-2026-87766), and some of ours lie in
 * folders that commands write to. A version cannot show a backport, and Ubuntu withdrew its own (USN-8779-2).
 */
const LEAST_SAFE_VERSION = '0.12.0';

/** Holds 1 where only programs with an AppArmor profile may use user namespaces, as on Ubuntu since 24.04. */
const APPARMOR_SETTING = '/proc/sys/kernel/apparmor_restrict_unprivileged_userns';
const PROFILE_FILE = '/etc/apparmor.d/brood-bwrap';

const BUILT_PROGRAM = '/usr/local/bin/bwrap';
const BUILD = [
  'sudo apt-get install -y git gcc meson pkg-config libcap-dev',
  'src=$(mktemp -d)',
  `git clone --depth 1 --branch v${LEAST_SAFE_VERSION} https://github.com/containers/bubblewrap "$src"`,
  'meson setup "$src/_build" "$src"',
  'meson compile -C "$src/_build"',
  `sudo install "$src/_build/bwrap" ${BUILT_PROGRAM}`,
];

/** Ubuntu's form of profile for a program that needs user namespaces. The restriction stays on for all others. */
function allowInAppArmor(program: string): string[] {
  const profile = [
    'abi <abi/4.0>,',
    'include <tunables/global>',
    `profile brood-bwrap "${program}" flags=(unconfined) { userns, }`,
  ];
  return [
    `printf '%s\\n' ${profile.map(shellQuoted).join(' ')} | sudo tee ${PROFILE_FILE}`,
    `sudo apparmor_parser -r ${PROFILE_FILE}`,
  ];
}

export function isRestrictedByAppArmor(): boolean {
  try {
    return readFileSync(APPARMOR_SETTING, 'utf8').trim() === '1';
  } catch {
    return false;
  }
}

export interface SandboxProblem {
  why: string;
  /** Fixes it on Debian and Ubuntu. */
  commands?: string[];
}

export const NOT_INSTALLED: SandboxProblem = {
  why: `the sandbox needs bubblewrap ${LEAST_SAFE_VERSION} or later. Install it and restart Brood.`,
  commands: ['sudo apt-get install -y bubblewrap'],
};

export const NO_NSENTER: SandboxProblem = {
  why: 'the sandbox needs nsenter, from util-linux. Install it and restart Brood.',
  commands: ['sudo apt-get install -y util-linux'],
};

/** `printed` is the output of `bwrap --version`. */
export function versionProblem(printed: string, isRestricted: boolean): SandboxProblem | undefined {
  const version = /\d+(\.\d+)+/.exec(printed)?.[0] ?? '0';
  if (version.localeCompare(LEAST_SAFE_VERSION, 'en', { numeric: true }) >= 0) return undefined;
  return {
    why:
      `bubblewrap ${version} can be led to create files outside the sandbox (CVE-2026-87766). Upgrade its package to ` +
      `${LEAST_SAFE_VERSION} or later, or build it if your system has none, and restart Brood.`,
    commands: [...BUILD, ...(isRestricted ? allowInAppArmor(BUILT_PROGRAM) : [])],
  };
}

export function launchProblem(program: string, failure: string, isRestricted: boolean): SandboxProblem {
  const cannot = `bubblewrap cannot make a sandbox here (${failure}).`;
  const inContainer =
    'In a container, set security_opt to seccomp=unconfined, systempaths=unconfined and apparmor=unconfined.';
  if (!isRestricted) return { why: `${cannot} Allow it user namespaces and restart Brood. ${inContainer}` };
  return {
    why: `${cannot} AppArmor restricts user namespaces: give bubblewrap a profile on the host, and restart Brood. ${inContainer}`,
    // AppArmor knows a program by its real path.
    commands: allowInAppArmor(realpathSync(program)),
  };
}
