// The model's server, which shows the checker every request, and misbehaves when told to.
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { isHealthCheck, ModelCall } from '../support/model.ts';
import { nextCalls, readConversation } from './agent.ts';
import { listen } from './network.ts';
import { randomOf } from './random.ts';

/** Keeps calls in flight for faults to hit. */
const MAX_THINKING_MS = 600;
/** A model that is refused and asks again at once would use up its turn's calls. */
const AFTER_REFUSAL_MS = 1000;

const TROUBLES = {
  hangs: (call, random) => random.chance(0.5) && call.stream('Half an ans'),
  throttles: (call, random) =>
    random.chance(0.5) ? call.fail(429, 'slow down', { 'retry-after': '1' }) : call.fail(503),
  async cuts(call) {
    call.stream('Half an ans');
    await sleep(20);
    call.cut();
  },
};

export async function startProvider({ seed, tasks, checker }) {
  const random = randomOf(seed, 'provider');
  const provider = { trouble: undefined };
  let replies = 0;

  async function answer(call) {
    const trouble = random.chance(0.7) && TROUBLES[provider.trouble];
    if (isHealthCheck(call)) return trouble ? trouble(call, random) : call.reply('OK');
    const conversation = readConversation(call);
    const task = tasks.get(conversation.name);
    checker.sawRequest(task, conversation);
    if (trouble) return trouble(call, random);
    const wasRefused = call.toolResults.some((result) => result.code);
    await sleep(wasRefused ? AFTER_REFUSAL_MS : random.between(0, MAX_THINKING_MS));
    const calls = nextCalls(task, conversation);
    const text = `${calls ? 'Step' : 'Answer'} ${++replies} of ${task.name}`;
    if (!calls) checker.sawAnswer(task, text, conversation);
    call.reply(text, ...(calls ?? []));
  }

  const url = await listen(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (body) await answer(new ModelCall(body, request.headers, response));
  });
  return Object.assign(provider, { url: `${url}/v1` });
}
