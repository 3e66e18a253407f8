// Common openings of the scenarios that watch, steer and cancel.
import { spawn, tool, yieldTurn } from './model.ts';
import { startWorld } from './world.ts';

/** Lets sessions see beyond their own subtrees. */
export const UNSANDBOXED = { agents: { defaults: { sandbox: { mode: 'off' } } } };

/** Everything that a model call was told as a user. */
export const heard = (call) => call.said.join('\n');

/** Matches the model call that has heard this. */
export const hearing = (text) => (call) => heard(call).includes(text);

/** Answers a model call with tool calls, and returns the next call of the same conversation. */
export function step(model, call, ...parts) {
  call.reply(...parts);
  return model.next(({ task }) => task === call.task);
}

/**
 * A root session "Lead" that has spawned these children, each a task or `[task, arguments]`.
 * `lead` is its next model call, still unanswered, and `children` are the receipts.
 */
export async function startFamily(tasks, config = {}) {
  const world = await startWorld({ config });
  const root = await world.api.start('Lead');
  const spawns = tasks.map((task) => spawn(...[task].flat()));
  const lead = await step(world.model, await world.model.next('Lead'), ...spawns);
  const asRoot = (name, args) => world.api.tool(root.sessionKey, name, args);
  return { ...world, root, lead, children: lead.toolResults, asRoot };
}

export const send = (sessionKey, message, args = {}) => tool('sessions_send', { sessionKey, message, ...args });

/** A family whose one child, "1", has finished and been heard. */
export async function startWithIdleChild(config = {}) {
  const family = await startFamily(['Work'], config);
  const woken = step(family.model, family.lead, yieldTurn());
  (await family.model.next('Work')).reply('Worked');
  return { ...family, lead: await woken, child: family.children[0] };
}
