// A worktree's layers: a folder beside its checkout that holds what its commands have changed in shared folders.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode, isWithin } from './paths.ts';

/** What the worktree provisioner found in the source checkout. Each `path` is from the top of the checkout. */
export interface Dependencies {
  /** Folders that are seen through an overlay. `source` is never written. */
  overlays: { path: string; source: string }[];
  /** Folders of packages that were copied instead. */
  copies: string[];
  /** Python's virtual environments, whether overlays or copies. */
  virtualEnvs: string[];
  /** The source folders of packages that are installed as editable outside the checkout. */
  pythonPath: string[];
}

export const layersOf = (checkout: string): string => join(dirname(checkout), 'layers');
export const manifestIn = (layers: string): string => join(layers, 'dependencies.json');
/** The overlay's upper folder. */
export const changesIn = (layers: string, index: number): string => join(layers, `changes-${index}`);

export interface Layers {
  folder: string;
  dependencies: Dependencies;
}

/** Undefined for a checkout that has none. */
export function readLayers(checkout: string): Layers | undefined {
  const folder = layersOf(checkout);
  try {
    return { folder, dependencies: JSON.parse(readFileSync(manifestIn(folder), 'utf8')) };
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
  }
}

/** Those that nobody has listed, as outside a worktree or after a set-up, are known by their usual names. */
function usualVirtualEnvs(root: string, workdir: string): string[] {
  if (!isWithin(root, workdir)) return [];
  const here = ['.venv', 'venv', 'env'].map((name) => join(workdir, name));
  const above = workdir === root ? [] : usualVirtualEnvs(root, dirname(workdir));
  return [...here.filter((path) => existsSync(join(path, 'pyvenv.cfg'))), ...above];
}

/** Activates the virtual environment nearest above `workdir`. */
export function pythonEnv(
  dependencies: Dependencies | undefined,
  root: string,
  workdir: string,
): { searchPath: string[]; env: Record<string, string> } {
  const { virtualEnvs = [], pythonPath = [] } = dependencies ?? {};
  const [listed] = virtualEnvs
    .map((path) => join(root, path))
    .filter((path) => isWithin(dirname(path), workdir))
    .sort((a, b) => dirname(b).length - dirname(a).length);
  const venv = listed ?? usualVirtualEnvs(root, workdir)[0];
  if (venv) return { searchPath: [join(venv, 'bin')], env: { VIRTUAL_ENV: venv } };
  const PYTHONPATH = pythonPath.map((path) => join(root, path)).join(':');
  return { searchPath: [], env: PYTHONPATH ? { PYTHONPATH } : {} };
}
