// The trial's model, in a container of its own. A task's first word says how it is answered.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { ModelCall, spawn, tool, yieldTurn } from '../support/model.ts';

const calls = [];
let gate = Promise.withResolvers();
gate.resolve();

const SCRIPTS = {
  /** A child for each file, and then their answers. */
  Survey(call) {
    if (call.step === 0) return [tool('exec', { command: 'ls parts' })];
    if (call.step > 1) return [JSON.stringify(call.results.map(({ result }) => result).sort())];
    const names = call.toolResults[0].match(/\S+\.txt/g) ?? [];
    return [...names.map((name) => spawn(`Read parts/${name}`)), yieldTurn({ until: 'all' })];
  },
  async Read(call, path) {
    if (call.step === 0) return [tool('read', { path })];
    await gate.promise;
    return [call.toolResults[0]];
  },
  /** Makes the tool calls that follow, as JSON, and answers with their results. */
  Call: (call, text) =>
    call.step === 0 ? JSON.parse(text).map((made) => tool(...made)) : [JSON.stringify(call.toolResults)],
};

createServer(async (request, response) => {
  if (request.url === '/hold') gate = Promise.withResolvers();
  if (request.url === '/release') gate.resolve();
  if (request.method !== 'POST') return response.end(JSON.stringify(calls));

  const call = new ModelCall(await json(request), request.headers, response);
  const { task, step } = call;
  calls.push({ task, step, from: request.socket.remoteAddress, authorization: request.headers.authorization });
  const [, script, rest] = /^(\w+) ?(.*)/s.exec(task);
  call.reply(...(await SCRIPTS[script](call, rest)));
}).listen(8000, '0.0.0.0');
