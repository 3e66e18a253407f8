// Each command's code is imported only when it runs, which keeps the others, and --help, quick.

import { program } from 'commander';
import manifest from '../package.json' with { type: 'json' };
import { addAdminCommands } from './program/admin-commands.ts';
import { addApprovalCommands } from './program/approval-commands.ts';
import { addHistoryCommands } from './program/history-commands.ts';
import { examples } from './program/options.ts';
import { addRepositoryCommands } from './program/repository-commands.ts';
import { addInspectCommands, addStartCommands } from './program/run-commands.ts';
import { addScheduleCommands } from './program/schedule-commands.ts';

program
  .name('brood')
  .description('Durable sub-agent orchestration.')
  .version(manifest.version)
  .configureHelp({ subcommandTerm: (command) => command.name() })
  .addHelpText(...examples('brood demo', 'brood run "Review each file in src/"', 'brood spawn --help'));
addStartCommands(program);
addScheduleCommands(program);
addInspectCommands(program);
addApprovalCommands(program);
addHistoryCommands(program);
addRepositoryCommands(program);
addAdminCommands(program);
program.helpCommand('help [command]', 'explain a command');

try {
  await program.parseAsync();
} catch (error) {
  await (await import('./failure.ts')).exitWith(error);
}
