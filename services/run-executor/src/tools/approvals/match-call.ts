// Whether the rules of `tools.ask` name a call. Whatever cannot be told from the call is asked about.
import { type ApprovalDraft, type CallRule, fieldsOf, hostOf, matchesAny } from '@brood/shared';
import { MACHINE_TOOLS } from '../toolbox.ts';
import { subjectOf } from './ask-person.ts';
import { mayRunCommand } from './match-command.ts';
import { matchPath } from './match-path.ts';
import type { ProposedCall } from './proposed-call.ts';

/** Why a call is asked about, and what allowing it for the tree would cover: in words, and as a value to compare. */
interface Match {
  reason: string;
  covers: string;
  subject: unknown;
}

const quoted = (patterns: string[]): string => patterns.map((one) => JSON.stringify(one)).join(', ');

async function matchRule(call: ProposedCall, { command, path, host }: CallRule): Promise<Match | undefined> {
  const { tool } = call;
  const args = fieldsOf(call.args);
  const exactly = (reason: string): Match => ({
    reason,
    covers: 'calls with exactly these arguments',
    subject: call.args,
  });
  const unsure = (what: string) =>
    exactly(`tools.ask narrows ${tool} by ${what}, which cannot be told from this call.`);

  if (tool === 'process') {
    // A command can be written to a shell in pieces, so no piece says what will run.
    const writes = args.action === 'write' && Boolean(args.data);
    if (writes) return exactly('It writes to a running command, which tools.ask cannot check.');
    if (command || path || host) return undefined;
  }
  const text = typeof args.command === 'string' ? args.command : undefined;
  const sameCommand = { covers: 'exactly this command', subject: tool === 'exec' ? [text, args.workdir] : call.args };
  if (command) {
    if (text === undefined) return unsure('command');
    const pattern = command.find((one) => mayRunCommand(one, text));
    return pattern === undefined ? undefined : { reason: `It may run ${quoted([pattern])}.`, ...sameCommand };
  }
  if (path) {
    const isFileTool = MACHINE_TOOLS.has(tool) && tool !== 'exec' && tool !== 'web_fetch';
    const found = isFileTool ? await matchPath(call, path) : undefined;
    // The path of an added tool may lie anywhere, where its links cannot be followed.
    if (!isFileTool || found === 'unknown') return unsure('path');
    return (
      found && { reason: `It reaches ${quoted([found.pattern])}.`, covers: `${tool} at this path`, subject: found.path }
    );
  }
  if (host) {
    const url = tool !== 'exec' && typeof args.url === 'string' ? URL.parse(args.url) : null;
    if (!url?.hostname) return unsure('host');
    const name = hostOf(url);
    return matchesAny(host, name)
      ? { reason: `It reaches ${name}.`, covers: `${tool} at this host`, subject: name }
      : undefined;
  }
  const reason = `tools.ask names ${tool}.`;
  return text === undefined ? { reason, covers: `every call of ${tool}`, subject: null } : { reason, ...sameCommand };
}

/** The narrowed rules go first, so that a tool which is allowed for the tree still asks about what they name. */
async function firstMatch(call: ProposedCall, rules: CallRule[]): Promise<(Match & { rule: CallRule }) | undefined> {
  const isWhole = ({ command, path, host }: CallRule) => Number(!command && !path && !host);
  for (const rule of rules.toSorted((a, b) => isWhole(a) - isWhole(b))) {
    const match = await matchRule(call, rule);
    if (match) return { ...match, rule };
  }
  return undefined;
}

export async function draftForCall(call: ProposedCall, rules: CallRule[]): Promise<ApprovalDraft | undefined> {
  const match = await firstMatch(call, rules);
  if (!match) return undefined;
  const { tool, args, turn } = call;
  const { rule, reason, covers, subject } = match;
  const strict = rules.filter((other) => !other.guestMayAllow);
  const guestMayAllow = rule.guestMayAllow && !(await firstMatch(call, strict)) ? true : undefined;
  return {
    request: { kind: 'tool', tool, args, reason, covers },
    // What a guest has allowed for the tree must not cover a call that needs an operator.
    subject: subjectOf(turn.run, tool, covers, subject, guestMayAllow),
    guestMayAllow,
  };
}
