// Version managers put stubs on the PATH, and keep the programs themselves elsewhere.
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { entriesOf, resolveSymlinks } from '../paths.ts';

interface Manager {
  /** Names its folder, which a stub would otherwise look for in the sandbox's home. */
  variable: string;
  /** Its folder when the variable is not set, from the home. */
  usual: string;
  parts: string[];
}

const LIKE_RBENV = ['bin', 'libexec', 'plugins', 'shims', 'versions', 'version'];

const MANAGERS: Manager[] = [
  { variable: 'RUSTUP_HOME', usual: '.rustup', parts: ['toolchains', 'settings.toml', 'update-hashes'] },
  { variable: 'PYENV_ROOT', usual: '.pyenv', parts: [...LIKE_RBENV, 'pyenv.d'] },
  { variable: 'RBENV_ROOT', usual: '.rbenv', parts: [...LIKE_RBENV, 'rbenv.d'] },
  { variable: 'NODENV_ROOT', usual: '.nodenv', parts: [...LIKE_RBENV, 'nodenv.d'] },
  { variable: 'ASDF_DATA_DIR', usual: '.asdf', parts: ['bin', 'lib', 'installs', 'plugins', 'shims'] },
  { variable: 'VOLTA_HOME', usual: '.volta', parts: ['bin', 'tools', 'layout.v4'] },
  { variable: 'UV_PYTHON_INSTALL_DIR', usual: '.local/share/uv/python', parts: ['.'] },
];

/** These choose a version, or say where an installation is. */
const CHOICES = [
  'RUSTUP_TOOLCHAIN',
  'PYENV_VERSION',
  'RBENV_VERSION',
  'NODENV_VERSION',
  'GOROOT',
  'GOTOOLCHAIN',
  'JAVA_HOME',
];

/** Within one installed version. */
const SETTINGS_FILES = ['etc/npmrc', 'pip.conf', '.condarc'];

export function findVersionManagers(env: NodeJS.ProcessEnv, home: string) {
  const found = MANAGERS.map((one) => ({ ...one, root: resolve(home, env[one.variable] || one.usual) })).filter(
    ({ root }) => existsSync(root),
  );
  const inside = (folder: string) => entriesOf(folder).map(({ name }) => join(folder, name));
  const versions = found.flatMap(({ root }) => [
    ...inside(join(root, 'versions')),
    ...inside(join(root, 'installs')).flatMap(inside),
  ]);
  return {
    folders: found.flatMap(({ root, parts }) => parts.map((part) => join(root, part))),
    hidden: versions
      .flatMap((version) => SETTINGS_FILES.map((file) => resolveSymlinks(join(version, file))))
      .filter((path) => existsSync(path)),
    env: Object.fromEntries([
      ...found.map(({ variable, root }) => [variable, root]),
      ...CHOICES.flatMap((name) => (env[name] ? [[name, env[name]]] : [])),
    ]) as Record<string, string>,
  };
}
