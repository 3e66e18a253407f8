import type { Brood, StartOptions } from '@brood/client';
import { RESTART_AFTER_MS, type Started, startInBackground } from '../background.ts';
import { Chat } from '../chat/chat.ts';
import { Connection } from '../chat/connection.ts';
import { lastConversation } from '../chat/last-conversation.ts';
import { bold, dim } from '../chat/theme.ts';
import { type ClientFlags, connect, findBrood, locateBrood, refuseOtherConfig } from '../connect.ts';
import { sessionKeyOf, sessionPath } from '../lookup.ts';
import type { ServeFlags } from '../start-brood.ts';
import { type TaskFlags, taskFields } from '../task-flags.ts';
import { pluralise } from '../terminal/format.ts';
import { oneLine, printable } from '../terminal/text.ts';
import type { FolderFlags } from '../working-folder.ts';

type ChatFlags = ClientFlags & ServeFlags & TaskFlags & FolderFlags & { continue?: boolean; session?: string };

export async function chat(message: string | undefined, flags: ChatFlags): Promise<void> {
  if (!process.stdin.isTTY || !process.stdout.isTTY || process.env.TERM === 'dumb')
    throw new Error('chat needs a terminal: in a script or a pipe, use `brood run`');
  const last = flags.continue ? await lastConversation(flags) : undefined;
  if (flags.continue && !last) throw new Error('there has been no chat in this folder: leave out --continue');

  const running = await findBrood(flags);
  if (running) refuseOtherConfig(flags);
  let started = running ? undefined : await startLasting(flags);
  const sessionKey = await sessionToOpen(running ?? (await connect(flags)), flags.session ?? last, flags);
  async function restart() {
    try {
      started = (await startInBackground(flags)) ?? started;
    } catch (error) {
      started = undefined;
      chat.transcript.problem((error as Error).message);
    }
  }
  const connection = new Connection(async (downForMs) => {
    // A Brood started elsewhere has an unknown configuration, and its runs must not continue under this one.
    if (started && downForMs > RESTART_AFTER_MS) await restart();
    return locateBrood(flags);
  });

  const cwd = flags.workspace ? undefined : process.cwd();
  const options: StartOptions = { ...taskFields(flags), cwd, attended: true };
  const chat = new Chat(flags, connection, options);
  const place = flags.session ? sessionKey : (cwd ?? "the agent's workspace");
  chat.transcript.note(`${bold('Brood')} ${dim(`in ${oneLine(place ?? '')}`)}`);
  for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => chat.leave());
  const unsent = await chat.run({ sessionKey, message });

  for (const text of unsent) console.log(`Brood has not confirmed this message:\n${printable(text)}`);
  console.log(farewell(chat, started));
  // A request may still be trying to reach Brood.
  process.exit(unsent.length > 0 ? 1 : 0);
}

/** Leaving must not cancel the work, so this is no temporary Brood as that of `brood run` is. */
async function startLasting(flags: ChatFlags): Promise<Started | undefined> {
  const [{ loadConfig }, { agentOf, DEFAULT_AGENT_ID, NO_MODEL_ADVICE }] = await Promise.all([
    import('@brood/service'),
    import('@brood/shared'),
  ]);
  // It would stay up, and never see a key that is set afterwards.
  const { config } = await loadConfig(flags.config);
  if (!flags.model && !agentOf(config, flags.agent ?? DEFAULT_AGENT_ID).model) throw new Error(NO_MODEL_ADVICE);
  console.error(dim('Starting Brood…'));
  return startInBackground(flags);
}

async function sessionToOpen(
  brood: Brood,
  target: string | undefined,
  { model, thinking, label }: TaskFlags,
): Promise<string | undefined> {
  if (target === undefined) return undefined;
  const key = await sessionKeyOf(brood, target);
  if (model || thinking || label) await brood.request('PATCH', sessionPath(key), { body: { model, thinking, label } });
  else await brood.request('GET', sessionPath(key));
  return key;
}

function farewell({ conversation }: Chat, started: Started | undefined): string {
  const nodes = conversation?.forest.active.flatMap((tree) => tree.nodes) ?? [];
  const atWork = nodes.filter(({ run }) => run.endedAt === undefined).length;
  const asked = conversation?.approvals.size ?? 0;
  return [
    atWork > 0 && `Still at work: ${pluralise(atWork, 'run')}.`,
    asked > 0 && `Waiting for you: ${pluralise(asked, 'request')}.`,
    conversation && 'To come back: brood chat --continue',
    started && `Brood stays up. To stop it: kill ${started.pid}`,
  ]
    .filter(Boolean)
    .join('\n');
}
