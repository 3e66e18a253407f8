// Helpers for scenarios about what a spawn accepts, and what its child is then given.
import { expect } from 'vitest';
import { tool } from './model.ts';

/** Configuration that sets these under `agents.defaults.subagents`. */
export const subagents = (settings, entries = {}) => ({ agents: { defaults: { subagents: settings }, entries } });

let names = 0;

/**
 * A root session held in a model call. `calls` makes it call tools, and resolves to their results; `spawn` resolves to
 * a receipt or a refusal; `child` to the receipt and the child's first request.
 */
export async function startParent({ api, model }, fields = {}, start = (message) => api.start(message, fields)) {
  const name = `Parent ${++names}.`;
  const isOwn = (call) => call.task.endsWith(name);
  const parent = {
    ...(await start(name)),
    name,
    call: await model.next(isOwn),
    async next() {
      parent.call = await model.next(isOwn);
      return parent.call;
    },
    async calls(...parts) {
      parent.call.reply(...parts);
      return (await parent.next()).toolResults;
    },
    spawn: async (args) => (await parent.calls(tool('sessions_spawn', args)))[0],
    async child(args = {}, ...sameReply) {
      const task = `Child ${++names}.`;
      const receipt = (await parent.calls(...sameReply, tool('sessions_spawn', { task, ...args }))).at(-1);
      expect(receipt, JSON.stringify(receipt)).toMatchObject({ status: 'accepted' });
      return { ...receipt, receipt, task, call: await model.next(task) };
    },
  };
  return parent;
}

const everCreated = new WeakMap();

/** What spawns have created, with what has left Redis since an earlier call. Each run of theirs has a session of its own, which the runs that results start do not. */
export async function created({ redis }) {
  const keys = await Promise.all(['session', 'attachments'].map((kind) => redis.keys(`{brood}:${kind}:*`)));
  const all = new Set([...(everCreated.get(redis) ?? []), ...keys.flat(), ...(await redis.keys('{brood}:groups'))]);
  everCreated.set(redis, all);
  return [...all].sort();
}

/** The conversation as the provider got it, in one text. */
export const conversationOf = (call) => JSON.stringify(call.body.messages);

export const parametersOf = (call, name) =>
  call.body.tools.find((offered) => offered.function.name === name).function.parameters;

export const sessionPath = (key) => `/v1/sessions/${encodeURIComponent(key)}`;
