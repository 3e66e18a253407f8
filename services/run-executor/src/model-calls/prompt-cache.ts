// What a call does to pay less for its input. See docs/prompt-caching.md.
import { hash } from 'node:crypto';
import {
  accountsOfRun,
  contextTokens,
  type Entry,
  type Model,
  outstandingResults,
  prunesOutput,
  sinceRestart,
  unlessAborted,
  vendorOf,
} from '@brood/shared';
import { PROMPT_CACHE_MS } from '@brood/store';
import type { CacheHints } from '../model/types.ts';
import type { Turn } from '../turn/turn.ts';
import { waitUntimed } from '../turn/waits.ts';
import { periodAccountOf } from './budget-reservation.ts';

/** OpenAI and most of Anthropic's models cache nothing shorter. */
const MIN_CACHED_TOKENS = 1024;
/** A server that is no known vendor's may cache nothing, or charge nothing, so only a long prefix is worth a wait. */
const MIN_TOKENS_ELSEWHERE = 16_000;
/** Most providers begin a reply well within this time. */
const MAX_WAIT = { ms: 3000, msPerToken: 0.2 };
/** Keeping the cache for an hour costs 0.75 of the last reply's price. At this ratio that adds 5% to the request's. */
const CONTEXT_PER_REPLY = 150;

const isReply = (entry: Entry) => entry.role === 'assistant';

/**
 * A provider's cache has a prefix only once a reply to it has begun, so siblings that start together would each pay to
 * write it. One goes first. `fixed` is the system prompt with the tools' names, and its size with the tools.
 */
export async function awaitSharedPrefix(turn: Turn, model: Model, fixed: { text: () => string; tokens: number }) {
  const { session, context, store } = turn;
  if (session.kind === 'root' || turn.endCacheWrite || sinceRestart(context).some(isReply)) return;
  const inherited = session.inheritedSegments ? context.slice(0, -sinceRestart(context).length - 1) : [];
  const tokens = contextTokens(inherited, fixed.tokens);
  const { provider } = model;
  const isVendor = provider.api !== 'openai-completions' || (provider.baseUrl === undefined && vendorOf(provider));
  if (tokens < (isVendor ? MIN_CACHED_TOKENS : MIN_TOKENS_ELSEWHERE)) return;

  // OpenAI keeps a cache for each key.
  const key = provider.api === 'openai-responses' && cacheKeyOf(turn);
  const prefix = hash('sha256', JSON.stringify([model.ref, key, session.past, fixed.text()]), 'base64url');
  const joining = store.promptCaches.join(prefix, Math.ceil(MAX_WAIT.ms + tokens * MAX_WAIT.msPerToken));
  turn.endCacheWrite = await waitUntimed(turn, (signal) => unlessAborted(joining, signal));
}

/** Siblings share one, and a session keeps its own for life. */
const cacheKeyOf = ({ session }: Turn): string => session.ancestors.at(-1) ?? session.key;

/** Whether the provider still has this conversation's last request, as far as can be told. */
function isWarm(turn: Turn, model: Model): boolean {
  const recent = sinceRestart(turn.context);
  const place = recent.findLastIndex(isReply);
  const reply = recent[place];
  // What came last before the reply was stored just before its request was sent.
  const sentAt = turn.context.at(place - recent.length - 1)?.at ?? 0;
  if (reply?.role !== 'assistant' || reply.model !== model.ref) return false;
  return turn.store.now() - sentAt < PROMPT_CACHE_MS && !recent.slice(place).some(prunesOutput);
}

async function keepsLong(turn: Turn, model: Model): Promise<boolean> {
  const reply = turn.context.findLast(isReply);
  if (!reply || !isWarm(turn, model)) return false;
  const { inputTokens, outputTokens } = reply.usage;
  const isWorthIt = outstandingResults(turn.mailbox) > 0 || outputTokens * CONTEXT_PER_REPLY < inputTokens;
  // If the cache has been lost after all, the call costs more than was reserved for it.
  return isWorthIt && accountsOfRun(turn.run, await periodAccountOf(turn)).every(({ usd }) => usd === undefined);
}

export const cacheHints = (turn: Turn, model: Model): CacheHints => ({
  key: cacheKeyOf(turn),
  keepsLong: () => keepsLong(turn, model),
});
