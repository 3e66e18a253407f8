// A project may be installed as editable into a Python outside its checkout, such as pyenv's or conda's.
import { dirname, join } from 'node:path';
import { entryAt, within } from '@brood/git';
import { type LocalMachineOptions, localMachine, runCommand } from '@brood/machines';

const TIMEOUT_MS = 30_000;
/** Prints the lines that say where editable installs are: paths, and setuptools' table of packages. */
const PRINT_INSTALLS = `python3 -I -c '
import glob, site
for folder in site.getsitepackages() + [site.getusersitepackages()]:
    for name in glob.glob(folder + "/*.pth") + glob.glob(folder + "/__editable__*.py"):
        print(*(line for line in open(name, errors="replace") if line.startswith(("/", "MAPPING"))), sep="\\n")'`;

/** The folders of `origin`, from its top, that the operator's Python imports from. `machine` is the new checkout's. */
export async function findEditableFolders(origin: string, machine: LocalMachineOptions): Promise<string[]> {
  const marks = await Promise.all(['pyproject.toml', 'setup.py'].map((name) => entryAt(join(machine.root, name))));
  if (!marks.some(Boolean)) return [];
  const opened = localMachine(machine);
  const { output } = await runCommand(opened, { command: PRINT_INSTALLS, timeoutMs: TIMEOUT_MS }).finally(() =>
    opened.close(),
  );
  const folders = output.split('\n').flatMap((line) => {
    if (line.startsWith('/')) return [line];
    return [...line.matchAll(/: '(\/[^']+)'/g)].map(([, path = '']) => dirname(path));
  });
  return [...new Set(folders.flatMap((folder) => within(origin, folder) ?? []))];
}
