import { type Command, Option } from 'commander';
import { examples, wholeNumber, withClientOptions } from './options.ts';
import { withSpawnOptions } from './run-commands.ts';

const SCHEDULE = "a schedule's id or its first characters";

const withTickOptions = (command: Command): Command =>
  command
    .addOption(
      new Option('--overlap <choice>', 'a tick while the last run is unfinished (default: skip)').choices([
        'skip',
        'allow',
      ]),
    )
    .option('--max-delay <seconds>', 'skip a tick that is later than this', wholeNumber(0));

export function addScheduleCommands(program: Command): void {
  const load = () => import('../commands/schedule.ts');
  const schedule = program
    .command('schedule')
    .description('repeat a task by a cron expression')
    .addHelpText(...examples('brood schedule add "0 9 * * MON-FRI" "Triage the new tickets"', 'brood schedule ls'));

  withTickOptions(withSpawnOptions(schedule.command('add')))
    .description('spawn a task at each tick')
    .argument('<cron>', 'minute, hour, day of month, month and day of week; or a name such as @daily')
    .argument('<task>', 'what to do; "-" reads standard input')
    .option('--time-zone <zone>', "an IANA name (default: this machine's)")
    .option('--key <key>', 'an idempotency key: a repeat gets the same schedule')
    .addHelpText(...examples('brood schedule add "30 2 * * *" "Update the dependencies" --project web --max-usd 2'))
    .action(async (cron, task, flags) => (await load()).add(cron, task, flags));

  withClientOptions(schedule.command('ls'))
    .alias('list')
    .description('list schedules, with their next ticks and last outcomes')
    .addHelpText(...examples('brood schedule ls'))
    .action(async (flags) => (await load()).list(flags));

  const onSchedule = (name: string, description: string, options = '') =>
    withClientOptions(schedule.command(name))
      .description(description)
      .argument('<schedule>', SCHEDULE)
      .addHelpText(...examples(`brood schedule ${name} 3f2a${options}`));

  onSchedule('show', 'show a schedule').action(async (id, flags) => (await load()).show(id, flags));

  withTickOptions(onSchedule('set', 'change a schedule; --max-delay 0 lifts that limit', ' --cron "0 6 * * *"'))
    .option('--cron <cron>', 'another expression')
    .option('--time-zone <zone>', 'another zone')
    .option('--task <task>', 'another task; "-" reads standard input')
    .action(async (id, flags) => (await load()).update(id, flags));

  onSchedule('pause', 'make no ticks for now').action(async (id, flags) => (await load()).update(id, flags, true));
  onSchedule('resume', 'go on with the next tick').action(async (id, flags) => (await load()).update(id, flags, false));
  onSchedule('rm', 'delete a schedule; its runs go on').action(async (id, flags) => (await load()).remove(id, flags));
}
