import { type Actor, isInOwnWorkspace, isRestricted, offersVisible } from '../policy/actor.ts';
import { mainSessionKey, type Session } from '../records/session.ts';
import { own } from '../text.ts';

/** An answer that means "say nothing". */
export const SILENT_REPLY = 'NO_REPLY';

const ROOT_FILES = ['AGENTS.md', 'SOUL.md', 'IDENTITY.md', 'USER.md', 'MEMORY.md'];
const CHILD_FILES = ['AGENTS.md'];

/** What an agent has learnt about its user, unlike the other files, which say how it behaves. */
export const MEMORY_FILES = ['USER.md', 'MEMORY.md'];

export const bootstrapFileNames = ({ kind }: Session): string[] => (kind === 'root' ? ROOT_FILES : CHILD_FILES);

const ROOT_ROLE =
  'You are a capable assistant. Use your tools to get things done, and say plainly what you did and found.';

function childRole(session: Session, tools: ReadonlySet<string>): string {
  const watched = session.kind === 'visible' || session.conversation !== undefined;
  return [
    'You are a sub-agent with one task, given in the latest task message; anything before that is background.',
    watched
      ? 'People can read this session, and may follow up in it.'
      : 'Work on your own: where the task leaves a choice, make it and say so.',
    tools.has('structured_output')
      ? 'Submit your result with structured_output.'
      : 'Your final reply is your result and is all that your requester sees, so make it complete and concise.',
  ].join(' ');
}

const SUGGEST = 'For large, slow or parallel work, consider delegating with sessions_spawn.';
const PREFER = 'Stay responsive: delegate whatever takes more than a direct reply, with sessions_spawn.';
/** Told what a root is told, each child would pass its task on, down to the last depth. */
const CHILD_PREFERS = 'Delegate the separable parts of your task with sessions_spawn.';
const VISIBLE =
  'Only when the user wants a separate session, spawn a visible one, and reply with its sessionUrl (if any) on line one and "Owner: <label>" on line two.';

function delegationGuidance(actor: Actor, tools: ReadonlySet<string>): string {
  const { agent, session } = actor;
  const mode = agent.subagents.delegationMode ?? (session.key === mainSessionKey(agent.id) ? 'prefer' : 'suggest');
  const isRoot = session.kind === 'root';
  const waiting = tools.has('sessions_yield') ? 'call sessions_yield' : 'end your turn';
  return [
    mode === 'suggest' ? SUGGEST : isRoot ? PREFER : CHILD_PREFERS,
    isRoot ? 'Research, coding, review and testing go to hidden children.' : 'Never hand on your whole task.',
    offersVisible(actor) && VISIBLE,
    `Spawn independent tasks in one reply, then ${waiting}: results come to you, so never poll or sleep for them.`,
    tools.has('exec') && !session.machineOf && !isRestricted(actor) && !isInOwnWorkspace(actor) && MERGING,
  ]
    .filter(Boolean)
    .join(' ');
}

const MERGING =
  'Give each child that edits a git repository a worktree, and its tests as check. Its result names its branch: read it with git diff HEAD...BRANCH, take it with git merge BRANCH, resolve any conflict, and test the whole.';

function workingRules(tools: ReadonlySet<string>): string {
  return [
    "When you change files, read them first and follow the repository's conventions.",
    tools.has('exec') && "Verify your work with the project's own tests.",
    'Say what you did not verify. Never discard or overwrite changes that are not yours.',
  ]
    .filter(Boolean)
    .join(' ');
}

function channelGuidance({ config, session }: Actor, tools: ReadonlySet<string>): string {
  const toolOnly = own(config.channels, session.conversation?.channel ?? '')?.replies === 'message_tool';
  return toolOnly && tools.has('message')
    ? 'You are in a chat. People see only what you send with the message tool.'
    : `You are in a chat. People see your replies; answer ${SILENT_REPLY} to stay silent.`;
}

/** Holds nothing particular to one run, so that equivalent sessions share a provider's prompt cache. */
export function systemPrompt(
  actor: Actor,
  tools: ReadonlySet<string>,
  files: { name: string; text: string }[],
): string {
  const { agent, session } = actor;
  return [
    session.kind === 'root' ? ROOT_ROLE : childRole(session, tools),
    ['write', 'edit', 'exec'].some((tool) => tools.has(tool)) && workingRules(tools),
    tools.has('sessions_spawn') && delegationGuidance(actor, tools),
    session.conversation && channelGuidance(actor, tools),
    agent.instructions,
    ...files.map(({ name, text }) => `# ${name}\n${text}`),
  ]
    .filter(Boolean)
    .join('\n\n');
}
