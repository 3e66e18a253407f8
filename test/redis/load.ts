// Work whose outcome can be judged from outside, whatever Redis went through meanwhile.
import { expect } from 'vitest';
import { answersIn } from '../support/delegation.ts';
import { spawn, yieldTurn } from '../support/model.ts';

const CHILDREN = ['a', 'b', 'c'];

export function scriptTrees(model) {
  model.on(/^Leaf/, (call) => call.reply(call.task));
  model.on(/^Tree/, (call) =>
    call.step === 0
      ? call.reply(...CHILDREN.map((name) => spawn(`Leaf ${name} of ${call.task}`)), yieldTurn())
      : call.reply(answersIn(call).join()),
  );
}

/** As a careful caller does it: the request is repeated, under its key, until its run is known to have ended. */
async function growTree(api, task) {
  for (;;) {
    const { body } = await api.request('POST', '/v1/sessions', { message: task }, { 'idempotency-key': task });
    const { body: run } = await api.request('GET', `/v1/runs/${body.runId}?wait=2`);
    if (run.endedAt !== undefined) return run;
  }
}

/** Each child was made once and reported once, and the transcript has no hole. */
export async function expectWholeTree(api, task) {
  const run = await growTree(api, task);
  expect(run).toMatchObject({ status: 'done', result: CHILDREN.map((name) => `Leaf ${name} of ${task}`).join() });
  const history = await api.history(run.sessionKey);
  expect(history.map(({ kind, role }) => kind ?? role).join()).toBe('message,assistant,tool,tool,results,assistant');
  expect((await api.ok('GET', `/v1/runs?treeId=${run.runId}`)).runs).toHaveLength(1 + CHILDREN.length);
}

/** Keeps trees growing from before `fault` until after it, then checks them all, and that nothing is left in progress. */
export async function underLoad(api, name, fault, primary) {
  const tasks = [];
  let [finished, going] = [0, true];
  const keepBusy = async () => {
    for (; going; finished++) await growTree(api, tasks[tasks.push(`Tree ${name} ${tasks.length}`) - 1]);
  };
  const moreFinish = (count = finished + 30) => expect.poll(() => finished).toBeGreaterThan(count);
  const callers = Array.from({ length: 10 }, keepBusy);
  await moreFinish();
  await fault();
  await moreFinish();
  going = false;
  await Promise.all(callers);

  for (const task of tasks) await expectWholeTree(api, task);
  const inProgress = /:(held|ready|lane|line|backlog|active|undelivered|inbox|counters):/;
  await expect
    .poll(async () => (await primary().admin.keys('{brood}:*')).filter((key) => inProgress.test(key)))
    .toEqual([]);
}
