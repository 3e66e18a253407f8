// A scripted OpenAI-compatible model that is also the stopwatch of the fan-out workload.
// It judges any sub-agent system from the outside: it sees only the model requests.
//
//   node model.mjs PORT                 (0 picks a port; the URL is printed)
//
// Send a parent session this message:   [[fanout id=P n=5 steps=0 ms=0]]
//   parent call 1   n sessions_spawn calls, each with the task [[leaf id=P.i steps=S ms=M]]
//   each child      S calls of the tool `read` on note.txt, then the text RESULT<P.i>;
//                   every child reply is held back for M milliseconds
//                   With words=W after ms, a child reads page.txt (5 KB) instead, and each of its replies
//                   begins with W text events, sent in ten writes over those M milliseconds
//   parent, later   sessions_yield until all n results are in its input, then the text DONE<P>
//
// GET /stats gives counts and latencies; POST /reset clears them.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

const FANOUT = /\[\[fanout id=([\w-]+) n=(\d+)(?: steps=(\d+))?(?: ms=(\d+))?(?: words=(\d+))?\]\]/;
const LEAF = /\[\[leaf id=([\w-]+)\.(\d+) steps=(\d+) ms=(\d+)(?: words=(\d+))?\]\]/;
const now = () => performance.now();

let parents,
  calls,
  callSeq = 0;
const reset = () => {
  parents = new Map();
  calls = { parent: 0, child: 0, other: 0 };
};
reset();

const textOf = ({ content }) =>
  typeof content === 'string' ? content : (content ?? []).map((part) => part.text ?? '').join('');
const toolCall = (name, args) => ({
  id: `call_${++callSeq}`,
  type: 'function',
  function: { name, arguments: JSON.stringify(args) },
});
const called = (messages, name) =>
  messages.flatMap((m) => m.tool_calls ?? []).filter((c) => c.function.name === name).length;

function parentReply(messages, [, id, count, steps = '0', ms = '0', words]) {
  const n = Number(count);
  if (!parents.has(id)) parents.set(id, { n, began: now(), started: new Map(), answered: new Map(), repeats: 0 });
  const parent = parents.get(id);
  if (called(messages, 'sessions_spawn') === 0) {
    const spawn = (_, i) =>
      toolCall('sessions_spawn', {
        task: `[[leaf id=${id}.${i} steps=${steps} ms=${ms}${words ? ` words=${words}` : ''}]]`,
      });
    return {
      tools: Array.from({ length: n }, spawn),
      sent: () => {
        parent.spawned ??= now();
      },
    };
  }
  const seen = new Set(
    messages
      .map(textOf)
      .join('\n')
      .match(new RegExp(`RESULT<${id}\\.\\d+>|RESULT&lt;${id}\\.\\d+&gt;`, 'g'))
      ?.map((hit) => hit.match(/\.(\d+)/)[1]),
  );
  if (seen.size === n) {
    parent.done ??= now();
    return { text: `DONE<${id}>` };
  }
  const last = messages.findLast((m) => m.role === 'assistant');
  // Some systems append a context message to every request, so the yield's own result is read too.
  const refused = /nothing_pending|"error"/.test(textOf(messages.findLast((m) => m.role === 'tool') ?? {}));
  const yieldDidNotPause = (messages.at(-1).role === 'tool' || refused) && called([last], 'sessions_yield') > 0;
  return yieldDidNotPause ? { text: 'Waiting.' } : { tools: [toolCall('sessions_yield', {})] };
}

function childReply(messages, [, id, index, steps, ms, words]) {
  const parent = parents.get(id);
  if (parent && !parent.started.has(index)) parent.started.set(index, now());
  const pace = { ms: Number(ms), words: Number(words ?? 0) };
  if (called(messages, 'read') < Number(steps))
    return { ...pace, tools: [toolCall('read', { path: words ? 'page.txt' : 'note.txt' })] };
  const sent = () => {
    if (parent?.answered.has(index)) parent.repeats++;
    parent?.answered.set(index, now());
  };
  return { ...pace, text: `RESULT<${id}.${index}>`, sent };
}

function replyTo(messages) {
  const said = messages
    .filter((m) => m.role === 'user')
    .map(textOf)
    .join('\n');
  const fanout = FANOUT.exec(said);
  const leaf = LEAF.exec(said);
  calls[fanout ? 'parent' : leaf ? 'child' : 'other']++;
  if (fanout) return parentReply(messages, fanout);
  return leaf ? childReply(messages, leaf) : { text: 'OK' };
}

function send(res, request, { text, tools }) {
  const head = { id: `chatcmpl-${++callSeq}`, created: 1, model: request.model };
  const usage = { prompt_tokens: 100, completion_tokens: 10, total_tokens: 110 };
  const finish_reason = tools ? 'tool_calls' : 'stop';
  const message = { role: 'assistant', content: text ?? null, tool_calls: tools?.map((c, index) => ({ index, ...c })) };
  if (!request.stream) {
    res.writeHead(200, { 'content-type': 'application/json' });
    return res.end(
      JSON.stringify({ ...head, object: 'chat.completion', choices: [{ index: 0, message, finish_reason }], usage }),
    );
  }
  const chunk = (rest) => `data: ${JSON.stringify({ ...head, object: 'chat.completion.chunk', ...rest })}\n\n`;
  if (!res.headersSent) res.writeHead(200, { 'content-type': 'text/event-stream' });
  res.end(
    chunk({ choices: [{ index: 0, delta: message, finish_reason: null }] }) +
      chunk({ choices: [{ index: 0, delta: {}, finish_reason }], usage }) +
      'data: [DONE]\n\n',
  );
}

const WRITES = 10;
const wordEvent = (i) =>
  `data: ${JSON.stringify({
    id: 'chatcmpl-0123456789abcdefghijklmnopqrs',
    object: 'chat.completion.chunk',
    created: 1,
    model: 'scripted',
    choices: [{ index: 0, delta: { content: `word${i} ` }, logprobs: null, finish_reason: null }],
  })}\n\n`;
const bursts = new Map();

async function streamWords(res, { words, ms }) {
  if (!bursts.has(words))
    bursts.set(words, Buffer.from(Array.from({ length: words / WRITES }, (_, i) => wordEvent(i)).join('')));
  res.writeHead(200, { 'content-type': 'text/event-stream' });
  for (let i = 0; i < WRITES && !res.destroyed; i++) {
    res.write(bursts.get(words));
    await sleep(ms / WRITES);
  }
}

function spread(values) {
  const sorted = values.toSorted((a, b) => a - b);
  const at = (q) =>
    sorted.length ? Number(sorted[Math.min(sorted.length - 1, Math.floor(q * sorted.length))].toFixed(2)) : null;
  return { p50: at(0.5), p99: at(0.99) };
}

function stats() {
  const all = [...parents.values()];
  const done = all.filter((p) => p.done);
  const children = done.reduce((sum, p) => sum + p.n, 0);
  const seconds =
    (done.reduce((t, p) => Math.max(t, p.done), 0) - all.reduce((t, p) => Math.min(t, p.began), Infinity)) / 1000;
  return {
    parents: all.length,
    parentsDone: done.length,
    childrenStarted: all.reduce((sum, p) => sum + p.started.size, 0),
    childrenAnswered: all.reduce((sum, p) => sum + p.answered.size, 0),
    childrenAnsweredAgain: all.reduce((sum, p) => sum + p.repeats, 0),
    childrenPerSecond: done.length ? Number((children / seconds).toFixed(2)) : 0,
    calls,
    // The parent's spawn reply has left -> its first child's first request arrives.
    spawnMs: spread(all.filter((p) => p.started.size).map((p) => Math.min(...p.started.values()) - p.spawned)),
    // The last child's answer has left -> the parent's request with every result arrives.
    wakeMs: spread(done.map((p) => p.done - Math.max(...p.answered.values()))),
    totalMs: spread(done.map((p) => p.done - p.began)),
  };
}

const server = createServer(async (req, res) => {
  const json = (value, status = 200) =>
    res.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(value));
  if (req.url === '/stats') return json(stats());
  if (req.url === '/reset') {
    reset();
    return json({});
  }
  if (req.url.endsWith('/models')) return json({ object: 'list', data: [{ id: 'scripted', object: 'model' }] });
  let request, reply;
  try {
    const chunks = [];
    for await (const chunk of req) chunks.push(chunk);
    request = JSON.parse(Buffer.concat(chunks).toString());
    reply = replyTo(request.messages);
  } catch (error) {
    return json({ error: { message: `not a chat completion request: ${error.message}` } }, 400);
  }
  const finish = () => {
    if (res.destroyed) return;
    send(res, request, reply);
    reply.sent?.();
  };
  if (reply.words && request.stream) streamWords(res, reply).then(finish);
  else reply.ms ? setTimeout(finish, reply.ms) : finish();
});
server.keepAliveTimeout = 120_000;
server.listen({ port: Number(process.argv[2] ?? 0), host: '127.0.0.1', backlog: 4096 }, () =>
  console.log(`http://127.0.0.1:${server.address().port}/v1`),
);
