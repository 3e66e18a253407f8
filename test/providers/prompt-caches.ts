// Anthropic's and OpenAI's prompt caches, simulated from their documented rules. Bills are in uncached tokens.
import { hash } from 'node:crypto';

const MINUTE = 60_000;
const MIN_TOKENS = 1024;
const [READ, WRITE, LONG_WRITE] = [0.1, 1.25, 2];
const MARKS = ['cache_control', 'prompt_cache_breakpoint'];

export const CACHE_RULES = {
  anthropic: {
    lifetimeMs: 5 * MINUTE,
    lookBack: 20,
    blocksOf: ({ tools = [], system = [], messages }) => [
      ...tools,
      ...system,
      ...messages.flatMap(({ role, content }) => content.map((block) => ({ role, ...block }))),
    ],
  },
  // From GPT-5.6 on.
  openai: {
    lifetimeMs: 30 * MINUTE,
    lookBack: Number.POSITIVE_INFINITY,
    marksEnd: true,
    blocksOf: ({ tools = [], input }) => [...tools, ...input],
  },
};

/** For each block, the hash and the size of the prefix that it ends, and its mark. A token is four characters. */
function prefixesOf(rules, body) {
  let [id, tokens] = [body.prompt_cache_key ?? '', 0];
  const blocks = rules.blocksOf(body);
  return blocks.map((block, place) => {
    let mark = rules.marksEnd && place === blocks.length - 1 ? {} : undefined;
    const text = JSON.stringify(block, (key, value) => {
      if (MARKS.includes(key)) mark = value;
      // OpenAI's SDK wraps a text in a list in order to mark it.
      const only = Array.isArray(value) && value.length === 1 && value[0].type === 'input_text' && value[0].text;
      if (only) mark = value[0].prompt_cache_breakpoint ?? mark;
      return MARKS.includes(key) ? undefined : only || value;
    });
    id = hash('sha256', id + text);
    tokens += text.length / 4;
    return { id, tokens, size: text.length / 4, mark };
  });
}

export class PromptCache {
  billed = 0;
  #rules;
  #now;
  #entries = new Map();
  #uses = new Map();

  constructor(rules, now = Date.now) {
    this.#rules = rules;
    this.#now = now;
  }

  /** Bills a request. What it writes can be read only once `beginReply` has been called. */
  receive(body) {
    const { lifetimeMs, lookBack } = this.#rules;
    const [prefixes, now] = [prefixesOf(this.#rules, body), this.#now()];
    for (const { id, size } of prefixes) this.#uses.set(id, { size, count: 1 + (this.#uses.get(id)?.count ?? 0) });
    const marked = prefixes.filter(({ mark, tokens }) => mark && tokens >= MIN_TOKENS);
    const isLong = ({ mark }) => mark.ttl === '1h';
    if (marked.findLastIndex(isLong) > 0 && marked.slice(0, marked.findLastIndex(isLong)).some((one) => !isLong(one)))
      throw new Error('a mark for an hour must not follow a shorter one');

    const hit = prefixes.findLast(
      ({ id }, place) =>
        this.#entries.get(id)?.until > now && prefixes.slice(place, place + lookBack).some(({ mark }) => mark),
    );
    const read = hit?.tokens ?? 0;
    const long = Math.max(read, marked.findLast(isLong)?.tokens ?? 0);
    const cached = Math.max(long, marked.at(-1)?.tokens ?? 0);
    const { tokens } = prefixes.at(-1);
    const billed = read * READ + (long - read) * LONG_WRITE + (cached - long) * WRITE + (tokens - cached);
    this.billed += billed;

    const keep = (id, ms) => this.#entries.set(id, { ms, until: now + ms });
    // A hit renews what was written before it, for as long as it was written for.
    for (const { id, tokens } of prefixes) {
      const entry = this.#entries.get(id);
      if (tokens <= read && entry?.until > now) keep(id, entry.ms);
    }
    const beginReply = () => {
      for (const one of marked) if (one.tokens > read) keep(one.id, isLong(one) ? 60 * MINUTE : lifetimeMs);
    };
    return { tokens: Math.round(tokens), read, billed, beginReply };
  }

  /** No order of these requests and no choice of marks costs less: it knows the future, and nothing expires. */
  get least() {
    return this.#uses
      .values()
      .reduce((sum, { size, count }) => sum + size * Math.min(count, WRITE + READ * (count - 1)), 0);
  }
}
