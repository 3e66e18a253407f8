import { existsSync, lstatSync, readdirSync, readlinkSync } from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join, resolve } from 'node:path';
import type { PathRule } from './access-policy.ts';
import { resolveSymlinks } from './paths.ts';

export const PROGRAM_FOLDERS = ['/usr', '/bin', '/sbin', '/lib', '/lib32', '/lib64', '/libx32'];
/** Where /usr holds settings, data and applications rather than programs. A global npmrc, for one, may hold a token. */
const PRIVATE_FOLDERS = ['/usr/etc', '/usr/home', '/usr/src', '/usr/local/etc', '/usr/local/src', '/usr/local/var'];
/** What programs need from /etc. All else there is taken to be secret. */
const PUBLIC_SETTINGS = [
  'alternatives',
  'ca-certificates/extracted',
  'group',
  'hosts',
  'ld.so.cache',
  'localtime',
  'maven/logging',
  'maven/m2.conf',
  'nsswitch.conf',
  'os-release',
  'passwd',
  'pki/ca-trust/extracted',
  'pki/tls/cert.pem',
  'pki/tls/certs/ca-bundle.crt',
  'protocols',
  'resolv.conf',
  'services',
  'ssl/cert.pem',
  'ssl/certs',
  'ssl/openssl.cnf',
];

/** Holds links to Node, npm and npx inside the sandbox. */
export const NODE_LINKS_FOLDER = '/run/brood/bin';

/** The part of the host that every sandbox sees. */
export interface SystemFiles {
  rules: PathRule[];
  /** Node, its libraries and npm, each alone: the folders around them may be someone's home. */
  nodeFiles: string[];
  links: { path: string; target: string }[];
}

export function findSystemFiles(): SystemFiles {
  const folders = PROGRAM_FOLDERS.filter((path) => existsSync(path));
  const isLink = (path: string) => lstatSync(path).isSymbolicLink();
  const settings = [...PUBLIC_SETTINGS, ...readdirSync('/etc').filter((name) => /^java-\d+-openjdk$/.test(name))];
  const shown = [...folders.filter((path) => !isLink(path)), ...settings.map((name) => join('/etc', name))];

  const npm = [dirname(process.execPath), ...searchPath()]
    .map((folder) => resolveSymlinks(join(folder, 'npm')))
    .find((path) => basename(path) === 'npm-cli.js');
  const programs = { node: process.execPath, ...(npm && { npm, npx: join(dirname(npm), 'npx-cli.js') }) };

  return {
    rules: [
      ...shown.filter((path) => existsSync(path)).map((path): PathRule => ({ path, access: 'read' })),
      ...PRIVATE_FOLDERS.map((path): PathRule => ({ path: resolveSymlinks(path), access: 'hidden' })),
    ],
    nodeFiles: [process.execPath, ...nodeLibraries(), ...(npm ? [dirname(dirname(npm))] : [])],
    links: [
      ...folders.filter(isLink).map((path) => ({ path, target: readlinkSync(path) })),
      ...Object.entries(programs).map(([name, target]) => ({ path: join(NODE_LINKS_FOLDER, name), target })),
    ],
  };
}

/** A program on the PATH. It will run outside the sandbox, so folders that a workspace supplies are skipped. */
export function findProgram(name: string): string | undefined {
  return searchPath()
    .filter((folder) => !folder.includes('node_modules'))
    .map((folder) => join(folder, name))
    .find((path) => existsSync(path));
}

function searchPath(): string[] {
  return (process.env.PATH ?? '').split(delimiter).filter((folder) => isAbsolute(folder));
}

/** Node from conda, Homebrew or Nix loads libraries from beside itself. */
function nodeLibraries(): string[] {
  const report = process.report as typeof process.report & { excludeNetwork: boolean };
  const { excludeNetwork } = report;
  // Otherwise the report waits on a DNS look-up for each open socket.
  report.excludeNetwork = true;
  const { sharedObjects } = report.getReport() as { sharedObjects: string[] };
  report.excludeNetwork = excludeNetwork;
  return sharedObjects
    .filter((path) => /^\/.*\.so(\.\d+)*$/.test(path) && existsSync(path))
    .map((path) => resolve(path))
    .filter((path) => !PROGRAM_FOLDERS.some((folder) => path.startsWith(`${folder}/`)));
}
