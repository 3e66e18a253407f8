import type { Command } from 'commander';
import { dataOption, examples, jsonOption, RUN, wholeNumber, withClientOptions } from './options.ts';

const RUN_OR_BRANCH = `${RUN}; or its branch, as brood/NAME`;

export function addRepositoryCommands(program: Command): void {
  program.commandsGroup('Repositories:');
  addProjectCommands(program.command('project').description('register, list and forget repositories'));
  addWorktreeCommands(
    program.command('worktree').description("list, diff, merge, push and remove children's worktrees"),
  );

  program
    .command('undo')
    .summary('put this checkout back as it was before a run changed it')
    .description(
      'Restore the files, index and branch of this checkout from a checkpoint.\n' +
        'The present state is saved first, so a second undo takes the first back.',
    )
    .argument('[checkpoint]', 'its id (default: the state before the last request that changed something)')
    .option('-l, --list', 'list the checkpoints, newest first')
    .option('--dry-run', 'only say what would change')
    .addOption(dataOption())
    .addOption(jsonOption())
    .addHelpText(...examples('brood undo', 'brood undo --list', 'brood undo 3f9c01ab --dry-run'))
    .action(async (id, flags) => (await import('../commands/undo.ts')).undo(id, flags));
}

function addProjectCommands(project: Command): void {
  const load = () => import('../commands/project.ts');
  project.addHelpText(...examples('brood project add . --setup "npm ci"', 'brood project ls'));

  withClientOptions(project.command('add'))
    .description('register a repository, for spawns to name as projectId')
    .argument('<folder>', 'its folder, where Brood runs')
    .option('--id <id>', "its id; one in use is replaced (default: the folder's name)")
    .option('--setup <command>', 'a shell command that readies each new worktree')
    .option('--check <command>', 'a command that must pass before a child is done')
    .option('--description <text>', 'what it is')
    .addHelpText(...examples('brood project add .', 'brood project add ~/src/shop --id web --setup "npm ci"'))
    .action(async (folder, flags) => (await load()).add(folder, flags));

  withClientOptions(project.command('ls'))
    .alias('list')
    .description('list the projects')
    .addHelpText(...examples('brood project ls'))
    .action(async (flags) => (await load()).list(flags));

  withClientOptions(project.command('rm'))
    .description('forget a project; its repository is left as it is')
    .argument('<id>', "the project's id")
    .addHelpText(...examples('brood project rm web'))
    .action(async (id, flags) => (await load()).remove(id, flags));
}

function addWorktreeCommands(worktree: Command): void {
  const load = () => import('../commands/worktree.ts');
  worktree.addHelpText(...examples('brood worktree ls', 'brood worktree diff last'));

  withClientOptions(worktree.command('ls'))
    .alias('list')
    .description('list worktrees, newest first')
    .option('-n, --limit <n>', 'the most to list', wholeNumber(1), 30)
    .addHelpText(...examples('brood worktree ls'))
    .action(async (flags) => (await load()).list(flags));

  withClientOptions(worktree.command('diff'))
    .description("print the changes in a run's worktree, or in those of its children")
    .argument('<run>', RUN_OR_BRANCH)
    .addHelpText(...examples('brood worktree diff 3f2a', 'brood worktree diff last | git apply'))
    .action(async (run, flags) => (await load()).diff(run, flags));

  withClientOptions(worktree.command('merge'))
    .description("merge a run's branch, or its children's, into this checkout; conflicting ones are left out")
    .argument('[run...]', RUN_OR_BRANCH)
    .option('--all', 'every branch under brood/ that is not merged yet')
    .option('--dry-run', 'only say which would merge and which conflict')
    .addHelpText(...examples('brood worktree merge last', 'brood worktree merge brood/fix-login brood/add-tests'))
    .action(async (runs, flags) => (await import('../commands/worktree-merge.ts')).merge(runs, flags));

  withClientOptions(worktree.command('push'))
    .description("push the branch of a clone's worktree to where it was cloned from")
    .argument('<run>', RUN_OR_BRANCH)
    .addHelpText(...examples('brood worktree push brood/fix-login'))
    .action(async (run, flags) => (await load()).push(run, flags));

  withClientOptions(worktree.command('prune'))
    .description('remove the worktrees that changed nothing, and the worktrees and branches that are merged here')
    .option('--all', 'also remove the other idle worktrees; their branches stay')
    .option('--dry-run', 'only say what would be removed')
    .addHelpText(...examples('brood worktree prune --dry-run'))
    .action(async (flags) => (await import('../commands/worktree-prune.ts')).prune(flags));

  withClientOptions(worktree.command('restore'))
    .description('bring a worktree back from its snapshot, and print its path')
    .argument('<run>', RUN_OR_BRANCH)
    .addHelpText(...examples('cd "$(brood worktree restore 3f2a)"'))
    .action(async (run, flags) => (await load()).restore(run, flags));

  withClientOptions(worktree.command('rm'))
    .description('save a worktree as a snapshot, and remove it; its branch stays')
    .argument('<run>', RUN_OR_BRANCH)
    .addHelpText(...examples('brood worktree rm 3f2a'))
    .action(async (run, flags) => (await load()).remove(run, flags));
}
