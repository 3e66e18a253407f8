import { type Command, Option } from 'commander';
import { withUsageFilters } from './filter-options.ts';
import { databaseOption, dataOption, examples, jsonOption, list, redisOption, withClientOptions } from './options.ts';

const withStores = (command: Command): Command =>
  command.addOption(dataOption()).addOption(redisOption()).addOption(databaseOption()).addOption(jsonOption());

export function addHistoryCommands(program: Command): void {
  program.commandsGroup('History:');

  withUsageFilters(withClientOptions(program.command('usage')))
    .description('sum runs, tokens and cost, by whole days in UTC')
    .option('--by <names>', 'any of principal, agent, model and day (default: day)', list)
    .addHelpText(...examples('brood usage --since 7d', 'brood usage --by principal,model --since 2027-01-01 --json'))
    .action(async (flags) => (await import('../commands/usage.ts')).usage(flags));

  withClientOptions(program.command('rm'))
    .description("cancel and erase runs, sessions or a principal's data, and wait until the text is gone")
    .argument('[target...]', "a run's id or its start, or a session's key for the whole session")
    .option('--principal <name>', 'erase all the work and files of this principal')
    .addOption(
      new Option('--branches <what>', "for branches that hold work (default: delete a guest's, keep others)").choices([
        'delete',
        'keep',
      ]),
    )
    .addOption(
      new Option(
        '--descendants <what>',
        'for all the sessions below a session (default: delete its finished helpers)',
      ).choices(['delete', 'keep']),
    )
    .option('--no-wait', 'return once the erasure has been accepted')
    .addHelpText(
      ...examples(
        'brood rm 3f2a',
        'brood rm agent:main:main',
        'brood rm --principal acme',
        'brood rm $(brood ls --metadata customer=17 | cut -f1)',
      ),
    )
    .action(async (targets, flags) => (await import('../commands/rm.ts')).rm(targets, flags));

  withClientOptions(program.command('erasure'))
    .description('show how far an erasure has come, and what it has left in place')
    .argument('<id>', 'as `brood rm` printed it')
    .addHelpText(...examples('brood erasure 9c1e6f0a-5b7d-4c2e-8a3f-1d4b6e8f0a2c'))
    .action(async (id, flags) => (await import('../commands/rm.ts')).showErasure(id, flags));

  withStores(program.command('backup'))
    .description('save Redis, the database and the data folder in one file; Brood may be running')
    .argument('<file>', 'a new file; "-" writes to standard output')
    .addHelpText(...examples('brood backup brood.tgz', 'docker compose exec -T gateway brood backup - > brood.tgz'))
    .action(async (file, flags) => (await import('../commands/backup.ts')).backup(file, flags));

  withStores(program.command('restore'))
    .description('load a backup into an empty data folder, Redis and database')
    .argument('<file>', 'the backup; "-" reads standard input')
    .addHelpText(
      ...examples('brood restore brood.tgz', 'docker compose run --rm -T gateway brood restore - < brood.tgz'),
    )
    .action(async (file, flags) => (await import('../commands/restore.ts')).restore(file, flags));
}
