import type { Command } from 'commander';
import { examples, RUN, wholeNumber, withClientOptions } from './options.ts';

const RUN_OR_BRANCH = `${RUN}; or its branch, as brood/NAME`;

export function addRepositoryCommands(program: Command): void {
  program.commandsGroup('Repositories:');
  addProjectCommands(program.command('project').description('register, list and forget repositories'));
  addWorktreeCommands(program.command('worktree').description("list, diff, remove and restore children's worktrees"));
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
    .description("print a worktree's changes, committed or not, as of its last turn")
    .argument('<run>', RUN_OR_BRANCH)
    .addHelpText(...examples('brood worktree diff 3f2a', 'brood worktree diff last | git apply'))
    .action(async (run, flags) => (await load()).diff(run, flags));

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
