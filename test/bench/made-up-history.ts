// Ninety days of runs, written in bulk by the code that moves real ones. Words and principals follow Zipf's law.
import { createHash } from 'node:crypto';
import { DAY_MS, emptyBatch, usageSince } from '@brood/shared';

const DAYS = 89;
const RUNS_PER_BATCH = 5000;
const RUNS_PER_TREE = 10;
const VOCABULARY = 50_000;
const PRINCIPALS = 200;
const [TASK_WORDS, RESULT_WORDS] = [15, 25];
const CHINESE = ['请总结这份季度报告', '检查数据库的备份', '翻译客户的来信', '修复登录页面的错误'];

let seed = 1;
function random() {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}
const zipf = (count) => Math.floor(count ** random());
const words = (count) => Array.from({ length: count }, () => `w${zipf(VOCABULARY)}`).join(' ');

export function idOf(number) {
  const hex = createHash('md5').update(String(number)).digest('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-4${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20)}`;
}

/** Beside the random words are some that make a search hard: see search.ts. */
function runAt(number, count, createdAt, principal) {
  const [id, top] = [idOf(number), number - (number % RUNS_PER_TREE)];
  const planted = [
    'every',
    number % 2 ? 'odd' : 'even',
    number < count / 2 && 'formerly',
    number === 7 && 'needle',
    number % 50 === 0 && CHINESE[(number / 50) % CHINESE.length],
  ];
  const [inputTokens, outputTokens] = [1000 + (number % 997), 100 + (number % 89)];
  const failed = number % 500 === 3;
  return {
    id,
    version: 3,
    spec: {
      sessionKey: `agent:main:subagent:${idOf(top)}`,
      agentId: number % 5000 === 1 ? 'rare' : ['main', 'coder', 'reviewer'][number % 3],
      ancestors: [],
      lineage: [],
      origin: 'spawn',
      task: `${planted.filter(Boolean).join(' ')} ${words(TASK_WORDS)}`,
      createdAt,
      requester: {
        kind: 'outside',
        idempotencyKey: `job-${number}`,
        metadata: { ticket: number, region: `r${number % 4}` },
      },
      authority: { principal: { id: principal } },
      accounts: [{ id: idOf(top) }],
    },
    state: { status: failed ? 'failed' : 'done', endedAt: createdAt + 5000 },
    progress: {
      model: ['local/small', 'local/large'][Number(number % 7 === 0)],
      answer: words(RESULT_WORDS),
      usage: { inputTokens, outputTokens, cachedInputTokens: 0, totalTokens: inputTokens + outputTokens, usd: 0.003 },
    },
    delivery: { status: number % 2000 === 5 ? 'failed' : 'delivered' },
  };
}

function sessionOf({ spec: { sessionKey: key, agentId, authority, createdAt } }, number) {
  const kind = number % 100 === 0 ? 'root' : 'hidden';
  const rest = { ancestors: [], past: [], settings: {}, open: [], version: 1, createdAt, updatedAt: createdAt };
  return { session: { key, kind, agentId, principalId: authority.principal.id, ...rest }, length: 0, counters: {} };
}

/** The runs of a tree are created in one millisecond, and share a session. */
export async function writeHistory(history, count, now) {
  let principal = '';
  for (let number = 0; number < count; ) {
    const epoch = await history.beginEpoch();
    const batch = { ...emptyBatch(), usage: { epoch, rows: [] } };
    for (const end = Math.min(count, number + RUNS_PER_BATCH); number < end; number++) {
      const place = number % RUNS_PER_TREE;
      if (place === 0) principal = `p${zipf(PRINCIPALS)}`;
      const run = runAt(number, count, Math.floor(now - DAYS * DAY_MS * (1 - (number - place) / count)), principal);
      batch.runs.push({ run, timeline: [] });
      batch.usage.rows.push(usageSince(undefined, run, run.spec.createdAt));
      if (place === 0) batch.sessions.push(sessionOf(run, number));
    }
    await history.write(epoch, batch);
  }
}
