import { type Command, Option } from 'commander';
import { SERVICES } from '../services.ts';
import { time } from './filter-options.ts';
import {
  configOption,
  databaseOption,
  dataOption,
  dollars,
  examples,
  jsonOption,
  list,
  portOption,
  redisOption,
  wholeNumber,
  withClientOptions,
} from './options.ts';

/** For a command that runs services. */
const withServerOptions = (command: Command) =>
  command
    .addOption(configOption())
    .addOption(dataOption())
    .addOption(portOption())
    .addOption(redisOption())
    .addOption(databaseOption());

export function addAdminCommands(program: Command): void {
  program.commandsGroup('Operating:');

  withServerOptions(program.command('up'))
    .description('run every service in one process')
    .option('--tour', 'begin with a small read-only fan-out, scripted if no model is configured')
    .addHelpText(...examples('brood up --tour', 'brood up --config prod.json5 --redis "$MY_REDIS_URL"'))
    .action(async (flags) => (await import('../commands/up.ts')).up(flags));

  withServerOptions(program.command('service'))
    .description('run one service; any number of each may run')
    .addArgument(program.createArgument('<name>', 'the service').choices(Object.keys(SERVICES)))
    .addHelpText(...examples('brood service gateway', 'brood service run-executor --port 0'))
    .action(async (name, flags) => (await import('../commands/service.ts')).service(name, flags));

  withClientOptions(program.command('mcp'))
    .description('be an MCP server over stdio, starting Brood if none runs')
    .option('--project <dir>', 'the folder that children work in', '.')
    .option('--no-project', "use the agent's workspace, as for a Brood on another machine")
    .addOption(configOption())
    .addOption(portOption())
    .addOption(redisOption())
    .addOption(databaseOption())
    .addHelpText(...examples('claude mcp add brood -- brood mcp', 'codex mcp add brood -- brood mcp'))
    .action(async (flags) => (await import('../commands/mcp.ts')).mcp(flags));

  program
    .command('info')
    .description("print the dashboard's URL and the credentials")
    .addOption(dataOption())
    .addOption(jsonOption())
    .addHelpText(...examples('brood info', 'export BROOD_TOKEN=$(brood info --json | jq -r .token)'))
    .action(async (flags) => (await import('../commands/info.ts')).info(flags));

  program
    .command('init')
    .description('write a commented starter configuration')
    .argument('[file]', 'where to write it', 'brood.json5')
    .addOption(dataOption())
    .addOption(jsonOption())
    .addHelpText(...examples('brood init', 'brood init staging.json5'))
    .action(async (file, flags) => (await import('../commands/init.ts')).init(file, flags));

  withClientOptions(program.command('reload'))
    .description('have every running process read its configuration file again')
    .addHelpText(...examples('brood reload'))
    .action(async (flags) => (await import('../commands/reload.ts')).reload(flags));

  withClientOptions(program.command('doctor'))
    .summary('check the set-up, and say how to fix it')
    .description(
      'Check the set-up, and say how to fix it. A running Brood checks its own configuration and hosts.\n' +
        'With --config, that file and this host are checked instead.',
    )
    .addOption(configOption())
    .addOption(redisOption())
    .addHelpText(...examples('brood doctor', 'brood doctor --config prod.json5 --redis "$MY_REDIS_URL"'))
    .action(async (flags, command) => {
      const isFileNamed = command.getOptionValueSource('config') === 'cli';
      await (await import('../commands/doctor.ts')).doctor({ ...flags, isFileNamed });
    });

  program
    .command('clean-up <folder>', { hidden: true })
    .action(async (folder) => (await import('../temporary-cleanup.ts')).cleanUp(folder));

  addTokenCommands(program.command('token').description('create, list, rotate and revoke access tokens'));

  withClientOptions(program.command('budget'))
    .description("show or set a principal's daily or monthly cap")
    .argument('[name]', 'the principal (default: your own)')
    .option('--max-tokens <n>', 'set a cap in tokens', wholeNumber(1))
    .option('--max-usd <amount>', 'set a cap in dollars', dollars)
    .addOption(new Option('--per <period>', 'what that cap is for, in UTC').choices(['day', 'month']))
    .addOption(new Option('--unset', "go back to its role's cap, or none").conflicts(['maxTokens', 'maxUsd', 'per']))
    .addHelpText(...examples('brood budget acme', 'brood budget acme --max-usd 50 --per month'))
    .action(async (name, flags) => (await import('../commands/budget.ts')).budget(name, flags));

  withClientOptions(program.command('audit'))
    .description('list admin actions, newest first')
    .option('--actor <name>', 'only what this principal did')
    .option('--since <time>', 'from a date, an ISO time, or a time ago such as 90m or 7d', time)
    .option('-n, --limit <n>', 'the most to list', wholeNumber(1), 30)
    .addHelpText(...examples('brood audit --since 7d', 'brood audit --actor ops --json'))
    .action(async (flags) => (await import('../commands/audit.ts')).audit(flags));
}

const withRightsOptions = (command: Command) =>
  withClientOptions(command)
    .option('--role <role>', 'a role under principals.roles')
    .option('--model <patterns>', 'the models it may use (default: any)', list)
    .option('--agent <patterns>', 'the agents it may use (default: any)', list)
    .option('--project <patterns>', 'the projects it may use (default for a guest: none)', list)
    .option('--tool <patterns>', 'the MCP and queue tools it may use (the same)', list)
    .option('--queue <patterns>', 'the queues it may deliver to (the same)', list)
    .option('--webhook <patterns>', 'the webhooks it may deliver to (the same)', list)
    .addOption(new Option('--workspace <kind>', "a guest's own folder, or the agent's").choices(['own', 'shared']))
    .option('--max-tokens <n>', 'a cap on all of its runs together', wholeNumber(1))
    .option('--max-usd <amount>', 'the same, in dollars', dollars)
    .addOption(new Option('--per <period>', 'what that cap is for').choices(['day', 'month']))
    .option('--expires <time>', 'when its token expires, such as +90d');

function addTokenCommands(token: Command): void {
  const load = () => import('../commands/token.ts');
  token.addHelpText(...examples('brood token create ci', 'brood token ls', 'brood token revoke ci'));

  withRightsOptions(token.command('create'))
    .description('create a principal, and print its token once')
    .argument('<name>', 'its name, which can never be used again')
    .option('--scope <scopes>', 'what it may do (default: operator.sessions.write, its own work)', list)
    .addHelpText(...examples('brood token create ci', 'brood token create viewer --scope operator.read'))
    .action(async (name, flags) => (await load()).create(name, flags));

  withRightsOptions(token.command('set'))
    .description("change a principal's rights, whether or not it has a token")
    .argument('<name>', "the principal's name")
    .option('--unset <fields>', 'rights to take from its role again, such as projects,budget', list)
    .addHelpText(...examples('brood token set acme --role pro', 'brood token set ci --workspace shared'))
    .action(async (name, flags) => (await load()).set(name, flags));

  withClientOptions(token.command('ls'))
    .alias('list')
    .description('list the principals that have a token or rights')
    .addHelpText(...examples('brood token ls'))
    .action(async (flags) => (await load()).list(flags));

  withClientOptions(token.command('rotate'))
    .description('give a principal a new token, and print it once')
    .argument('<name>', "the principal's name")
    .option('--overlap <seconds>', 'how long the earlier token goes on working (default: 3600)', wholeNumber(0))
    .option('--expires <time>', 'when the new one expires, such as +90d or never (default: it lasts as long)')
    .addHelpText(...examples('brood token rotate ci', 'brood token rotate ci --overlap 0 --expires +90d'))
    .action(async (name, flags) => (await load()).rotate(name, flags));

  withClientOptions(token.command('revoke'))
    .description("revoke a token, and cancel its principal's runs")
    .argument('<name>', "the principal's name")
    .addHelpText(...examples('brood token revoke ci'))
    .action(async (name, flags) => (await load()).revoke(name, flags));
}
