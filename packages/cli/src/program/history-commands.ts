import type { Command } from 'commander';
import { withUsageFilters } from './filter-options.ts';
import {
  databaseOption,
  dataOption,
  examples,
  jsonOption,
  list,
  RUN,
  redisOption,
  withClientOptions,
} from './options.ts';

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
    .description('delete the records of runs that have ended')
    .argument('<run...>', RUN)
    .addHelpText(...examples('brood rm 3f2a', 'brood rm $(brood ls --metadata customer=17 | cut -f1)'))
    .action(async (runs, flags) => (await import('../commands/rm.ts')).rm(runs, flags));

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
