/** Says why git was refused a part of the repository, since its own message names only the read-only file system. */

const NOTES: [path: RegExp, note: string][] = [
  [
    /\.git\/modules\//,
    "Submodules' git folders are read-only in the sandbox, because they hold hooks and settings. You can edit a submodule's files, but cannot add or update a submodule, or commit in one. Ask the user to do that.",
  ],
  [
    /\.git\/worktrees\//,
    'Linked worktrees are read-only in the sandbox, because they hold settings. For a second checkout, use git clone . /tmp/NAME.',
  ],
  [/\.git\/hooks\//, "This repository's hooks are read-only in the sandbox."],
  [
    /refs\/(heads\/)?brood\//,
    'The brood/* branches and refs/brood/ are read-only in the sandbox. You can merge them, or start a branch of another name from them.',
  ],
  [
    /failed to remove (.*\/)?\.brood\//,
    'The folder .brood is read-only in the sandbox, so git cannot stash or clean it. A stash that failed on it has removed untracked files and left tracked ones as they were: git restore --source=stash^3 --overlay -- :/ :^/.brood brings the former back.',
  ],
];

export function notesOnGit(output: string): string[] {
  const refused = 'Read-only file system';
  const refusals = output.includes(refused) ? output.split('\n').filter((line) => line.includes(refused)) : [];
  return NOTES.filter(([path]) => refusals.some((line) => path.test(line))).map(([, note]) => note);
}
