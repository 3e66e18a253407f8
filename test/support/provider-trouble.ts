import { expect } from 'vitest';

export const spawnMany = (api, count, fields = {}) =>
  Promise.all(Array.from({ length: count }, (_, n) => api.spawn(`Work ${n}`, fields)));

export const untilWaiting = (api, count) =>
  expect.poll(async () => (await api.ok('GET', '/v1/runs?status=waiting&limit=200')).runs).toHaveLength(count);

export async function allDone(api, receipts) {
  for (const { runId } of receipts) expect(await api.ended(runId)).toMatchObject({ status: 'done' });
}

/** A second provider, `spare`, on the same scripted server. `main` falls back to it, and `alone` does not. */
export const withFallback = ({ model }) => ({
  models: { providers: { spare: { api: 'openai-completions', baseUrl: model.url, models: [{ id: 'spare' }] } } },
  agents: {
    defaults: { model: { primary: 'local/scripted', fallbacks: ['spare/spare'] } },
    entries: { alone: { model: 'local/scripted' } },
  },
});

export const to = (id) => (call) => call.body.model === id;
