import type { Command } from 'commander';
import { examples, RUN, withClientOptions } from './options.ts';

export function addApprovalCommands(program: Command): void {
  const load = () => import('../commands/approvals.ts');
  withClientOptions(program.command('approvals'))
    .description('list the tool calls and questions that wait for you')
    .argument('[run]', `show all that this run has asked, decided or not: ${RUN}`)
    .addHelpText(...examples('brood approvals', 'brood approvals 3f2a'))
    .action(async (run, flags) => (await load()).list(run, flags));

  const onApproval = (name: string, description: string) =>
    withClientOptions(program.command(name))
      .description(description)
      .argument('<approval>', 'its id, as `brood approvals` prints it');

  onApproval('approve', 'allow a tool call that waits for you')
    .option('--tree', 'also allow the same for every run of its tree')
    .addHelpText(...examples('brood approve 3f2a91c0.1'))
    .action(async (id, flags) =>
      (await load()).decide(id, { decision: 'allow', scope: flags.tree ? 'tree' : 'once' }, flags),
    );

  onApproval('deny', 'deny a tool call, or decline a question')
    .argument('[message]', 'what the model is told')
    .addHelpText(...examples('brood deny 3f2a91c0.1 "Open a pull request instead"'))
    .action(async (id, message, flags) => (await load()).decide(id, { decision: 'deny', message }, flags));

  onApproval('answer', "answer an agent's question")
    .argument('<answer>', 'one of its choices, or any other text')
    .addHelpText(...examples('brood answer 3f2a91c0.2 "Use PostgreSQL"'))
    .action(async (id, answer, flags) => (await load()).decide(id, { answer }, flags));
}
