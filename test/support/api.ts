import { expect } from 'vitest';

/** Brood's HTTP interface as one token sees it. */
export function apiAt(url, token) {
  async function request(method, path, body, headers = {}) {
    const response = await fetch(`${url}${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json', ...headers },
      body: typeof body === 'string' ? body : JSON.stringify(body),
    });
    return { status: response.status, headers: response.headers, body: await response.json() };
  }

  /** The body of a request that must succeed. */
  async function ok(method, path, body) {
    const response = await request(method, path, body);
    expect(response.status, `${method} ${path}: ${JSON.stringify(response.body)}`).toBeLessThan(300);
    return response.body;
  }

  const session = (key) => `/v1/sessions/${encodeURIComponent(key)}`;
  const run = (id) => ok('GET', `/v1/runs/${id}`);
  return {
    url,
    token,
    request,
    ok,
    run,
    /** Starts a root session on a message. */
    start: (message, fields = {}) => ok('POST', '/v1/sessions', { message, ...fields }),
    send: (key, message, fields = {}) => ok('POST', `${session(key)}/messages`, { message, ...fields }),
    spawn: (task, fields = {}) => ok('POST', '/v1/spawns', { task, ...fields }),
    cancel: (id) => ok('POST', `/v1/runs/${id}/cancel`),
    /** A session tool's answer, refusals included. */
    tool: async (sessionKey, name, args) => (await request('POST', `/v1/tools/${name}`, { sessionKey, args })).body,
    history: async (key) => (await ok('GET', `${session(key)}/history?limit=1000`)).messages,
    /** The run once it has ended. */
    ended: (id) => ok('GET', `/v1/runs/${id}?wait=50`),
    /** Waits until the run has these fields. */
    reaches: (id, fields) => expect.poll(() => run(id)).toMatchObject(fields),

    /** The value of each series. */
    async metrics() {
      const text = await (await fetch(`${url}/metrics`, { headers: { authorization: `Bearer ${token}` } })).text();
      return Object.fromEntries(text.matchAll(/^(\w\S*) (\S+)$/gm).map(([, series, value]) => [series, Number(value)]));
    },

    /** The session's events from now on. `seen` holds those read so far. */
    async events(key, headers = {}) {
      const closing = new AbortController();
      const response = await fetch(`${url}${session(key)}/events`, {
        headers: { authorization: `Bearer ${token}`, ...headers },
        signal: closing.signal,
      });
      const chunks = response.body.pipeThrough(new TextDecoderStream())[Symbol.asyncIterator]();
      const seen = [];
      let unread = '';
      async function until(matches) {
        while (!seen.some(matches)) {
          const { value, done } = await chunks.next();
          if (done) throw new Error('the event stream ended');
          const frames = (unread + value).split('\n\n');
          unread = frames.pop();
          for (const frame of frames.filter((text) => text.includes('data: '))) {
            seen.push({ id: /^id: (.*)$/m.exec(frame)?.[1], ...JSON.parse(frame.slice(frame.indexOf('data: ') + 6)) });
          }
        }
        return seen.find(matches);
      }
      return { status: response.status, seen, until, close: () => closing.abort() };
    },
  };
}
