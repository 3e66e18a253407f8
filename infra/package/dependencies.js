// The package holds the workspaces' code, so it depends on whatever they depend on.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

export const manifest = manifestIn(ROOT);

/** Built into dist/ and not installed. It runs on Node 20 but asks for 22, so some package managers would refuse it. */
const BUNDLED = ['@earendil-works/pi-tui'];

/** Each `[name, range]` from the registry that a workspace needs at run time, and the package does not hold. */
export function workspaceDependencies() {
  return manifest.workspaces
    .map((pattern) => join(ROOT, dirname(pattern)))
    .flatMap((parent) => readdirSync(parent).map((name) => join(parent, name)))
    .filter((folder) => existsSync(join(folder, 'package.json')))
    .flatMap((folder) => Object.entries(manifestIn(folder).dependencies ?? {}))
    .filter(([name]) => !name.startsWith('@brood/') && !BUNDLED.includes(name));
}
