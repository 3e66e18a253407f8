import { type Command, Option } from 'commander';
import { withRunFilters } from './filter-options.ts';
import {
  configOption,
  databaseOption,
  dataOption,
  dollars,
  examples,
  jsonOption,
  list,
  portOption,
  RUN,
  redisOption,
  urlOption,
  wholeNumber,
  withClientOptions,
} from './options.ts';

const STATUSES = ['queued', 'running', 'waiting', 'done', 'failed', 'timeout', 'cancelled'];

const priorityOption = (byDefault = '0') =>
  new Option('--priority <n>', `lower goes first (default: ${byDefault})`).argParser(wholeNumber(0));

const attachOption = () =>
  new Option('--attach <file>', 'an image or a PDF; may be repeated').argParser((file, earlier: string[] = []) => [
    ...earlier,
    file,
  ]);

const withModelOptions = (command: Command) =>
  command
    .option('-a, --agent <id>', 'the agent (default: main)')
    .option('-m, --model <ref>', "provider/model (default: the agent's)")
    .option('--thinking <level>', 'off, minimal, low, medium, high or xhigh')
    .option('--label <text>', 'a short title');

/** For a command that starts work. */
const withTaskOptions = (command: Command) =>
  withModelOptions(withClientOptions(command))
    .addOption(attachOption())
    .addOption(priorityOption())
    .option('--principal <name>', 'the guest to act for')
    .option('--max-tokens <n>', 'a budget for the whole tree', wholeNumber(1))
    .option('--max-usd <amount>', 'the same, in dollars', dollars);

/** For a command that describes a spawn. */
export const withSpawnOptions = (command: Command) =>
  withTaskOptions(command)
    .option('--worktree', 'give it a git worktree and branch of its own')
    .option('--project <id>', 'the same, in this registered repository')
    .option('--carry-changes', 'a worktree that also has your uncommitted changes')
    .option('--cwd <dir>', 'the folder that its tools start in')
    .option('--check <command>', 'a command that must pass before it is done')
    .option('--timeout <seconds>', 'running time allowed', wholeNumber(0))
    .option('--schema <file>', 'a JSON Schema that its result must fit')
    .option('--deny <tools>', 'tools to take away', list)
    .option('--ask <tools>', 'tools whose calls wait for your approval', list)
    .option('--attended', 'let it ask you questions');

export function addStartCommands(program: Command): void {
  program.commandsGroup('Starting work:');

  program
    .command('demo')
    .description('watch a scripted fan-out; needs no key')
    .addOption(jsonOption())
    .addHelpText(...examples('cd my-project && brood demo    # reads the folder, and changes nothing'))
    .action(async (flags) => (await import('../commands/demo.ts')).demo(flags));

  withModelOptions(program.command('chat'))
    .summary('talk with an agent about the current folder')
    .description(
      'Hold a conversation in the current folder, with its children and their requests in view.\n' +
        'Typing steers, and Esc stops. Leaving cancels nothing: if no Brood runs, it starts one that stays up.',
    )
    .argument('[message]', 'the first message')
    .addOption(
      new Option('-c, --continue', "come back to this folder's last conversation").conflicts(['agent', 'workspace']),
    )
    .addOption(
      new Option('--session <run>', `open this conversation: ${RUN}`).conflicts(['continue', 'agent', 'workspace']),
    )
    .option('--workspace', "work in the agent's workspace, whatever the current folder")
    .optionsGroup('Connection:')
    .addOption(urlOption())
    .addOption(dataOption())
    .optionsGroup('If it starts Brood:')
    .addOption(configOption())
    .addOption(portOption())
    .addOption(redisOption())
    .addOption(databaseOption())
    .optionsGroup('Options:')
    .addHelpText(...examples('brood chat', 'brood chat --continue'))
    .action(async (message, flags) => (await import('../commands/chat.ts')).chat(message, flags));

  withTaskOptions(program.command('run'))
    .summary('send a message, watch its tree, print the answer')
    .description(
      'Send a message, show its tree of children, and print the answer. Ctrl-C cancels.\n' +
        "Uses the running Brood, or starts a temporary one. It works in the agent's workspace,\n" +
        'or in the current folder if that is in another git repository.',
    )
    .argument('<message>', 'what to ask; "-" reads standard input')
    .option('--cwd <dir>', 'the folder to work in')
    .addOption(new Option('--workspace', "work in the agent's workspace, whatever the current folder").conflicts('cwd'))
    .addOption(configOption())
    .addHelpText(
      ...examples(
        'brood run "Review each file in src/ with a child of its own"',
        'brood run --max-usd 0.50 - < question.md > answer.md',
      ),
    )
    .action(async (message, flags) => (await import('../commands/run.ts')).run(message, flags));

  withSpawnOptions(program.command('spawn'))
    .description('start a task, or a batch, in the background')
    .argument('[task]', 'what to do; "-" reads standard input')
    .option('--from <file>', 'a batch: one JSON spawn a line, with these options as defaults')
    .option('--batch <name>', "with --from: lines are spawned once per name (default: the file's path)")
    .option('--retry', 'with --from: retry the lines that did not finish')
    .addOption(new Option('--key <key>', 'an idempotency key: a repeat gets the same run').conflicts('from'))
    .option('--start-at <time>', 'wait until then: +10m, +2h, or a date and time')
    .option('-w, --wait', 'wait, and print the result; Ctrl-C cancels a single task')
    .addHelpText(
      ...examples(
        'brood spawn "Fix the flaky test" --worktree',
        'brood spawn --from tasks.jsonl --wait --json    # {"task": "…", "label": "…"} a line',
      ),
    )
    .action(async (task, flags) => (await import('../commands/spawn.ts')).spawn(task, flags));

  withClientOptions(program.command('send'))
    .description('steer, resume or follow up on a run')
    .argument('<run>', RUN)
    .argument('<message>', 'what to say; "-" reads standard input')
    .addOption(
      new Option('--mode <mode>', 'if a run is under way').choices(['steer', 'followup', 'collect', 'interrupt']),
    )
    .addOption(attachOption())
    .addOption(priorityOption())
    .option('-w, --wait', 'wait, and print the answer; Ctrl-C cancels')
    .addHelpText(...examples('brood send 3f2a "Skip the vendored code"', 'brood send last --wait "And the tests?"'))
    .action(async (run, message, flags) => (await import('../commands/send.ts')).send(run, message, flags));

  withClientOptions(program.command('pending'))
    .description("list the messages that a run's session has not read yet")
    .argument('<run>', RUN)
    .addHelpText(...examples('brood pending last'))
    .action(async (run, flags) => (await import('../commands/pending.ts')).pending(run, flags));

  withClientOptions(program.command('withdraw'))
    .description('take back a message that has not been read yet')
    .argument('<run>', RUN)
    .argument('<message>', "a pending message's id, or the start of one")
    .addHelpText(...examples('brood withdraw last 9c41'))
    .action(async (run, message, flags) => (await import('../commands/pending.ts')).withdraw(run, message, flags));

  withClientOptions(program.command('cancel'))
    .description('cancel runs and their descendants')
    .argument('<run...>', RUN)
    .addHelpText(...examples('brood cancel 3f2a', 'brood cancel $(brood ls --status queued | cut -f1)'))
    .action(async (runs, flags) => (await import('../commands/cancel.ts')).cancel(runs, flags));

  withRunFilters(withClientOptions(program.command('retry')))
    .description('go on with runs that did not finish, from their last finished step')
    .argument('[run...]', RUN)
    .option('--all', 'every run that failed or timed out, and has not been retried')
    .addOption(new Option('-s, --status <status>', 'all of these instead').choices(['failed', 'timeout', 'cancelled']))
    .addOption(priorityOption("the run's own"))
    .option('--max-tokens <n>', 'a new budget, which counts what has been spent', wholeNumber(1))
    .option('--max-usd <amount>', 'the same, in dollars', dollars)
    .option('-w, --wait', 'with one run: wait, and print the result; Ctrl-C cancels')
    .addHelpText(...examples('brood retry last --wait', 'brood retry --status failed --agent reviewer'))
    .action(async (runs, flags) => (await import('../commands/retry.ts')).retry(runs, flags));
}

export function addInspectCommands(program: Command): void {
  program.commandsGroup('Looking at work:');

  withRunFilters(withClientOptions(program.command('ls')))
    .alias('list')
    .description('list or search runs, newest first')
    .addOption(new Option('-s, --status <status>', 'only these').choices(STATUSES))
    .option('-n, --limit <n>', 'the most to list', wholeNumber(1), 30)
    .addHelpText(
      ...examples(
        'brood ls --status running',
        'brood ls -q "invoice 4711" --since 30d --metadata customer=17',
        "brood ls --tree last --json | jq '.[].usage'",
      ),
    )
    .action(async (flags) => (await import('../commands/ls.ts')).ls(flags));

  withClientOptions(program.command('show'))
    .description('show a run, its children and its result')
    .argument('<run>', RUN)
    .option('--task', 'show all of its task')
    .addHelpText(...examples('brood show last', 'brood show 3f2a --json | jq -r .result'))
    .action(async (run, flags) => (await import('../commands/show.ts')).show(run, flags));

  withClientOptions(program.command('logs'))
    .description("print the transcript of a run's session")
    .argument('<run>', RUN)
    .option('-f, --follow', 'go on until the run ends; with --json, a message a line')
    .option('-n, --limit <n>', 'the most earlier messages to print', wholeNumber(1), 1000)
    .option('--full', "do not shorten tools' arguments and output")
    .addHelpText(...examples('brood logs 3f2a --follow', 'brood logs agent:main:main -n 20 --full'))
    .action(async (run, flags) => (await import('../commands/logs.ts')).logs(run, flags));

  withClientOptions(program.command('tools'))
    .description("list a session's tools, and why any is missing")
    .argument('[run]', `${RUN} (default: a new session)`)
    .option('-a, --agent <id>', "the new session's agent (default: main)")
    .addHelpText(...examples('brood tools 3f2a', 'brood tools --agent reviewer'))
    .action(async (run, flags) => (await import('../commands/tools.ts')).tools(run, flags));
}
