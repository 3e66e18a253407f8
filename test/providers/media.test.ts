import { agentOf, findModel, resolveConfig } from '@brood/shared';
import { afterAll, expect, test } from 'vitest';
import { prepareMedia } from '../../packages/media/src/index.ts';
import { pdf, png } from '../../packages/media/src/testing/samples.ts';
import { messagesFor } from '../../services/run-executor/src/context/media.ts';
import { MessageList } from '../../services/run-executor/src/context/messages.ts';
import { callModel } from '../../services/run-executor/src/model/call-model.ts';
import { requestTo } from '../../services/run-executor/src/model/testing/servers.ts';
import { tool } from '../support/model.ts';
import { useCloudCredentials } from './clouds.ts';
import { filesIn } from './rules.ts';
import { STAND_INS, startStandIn, startTokenServer } from './stand-in.ts';

const tokens = await startTokenServer();
afterAll(tokens.close);

const report = await prepareMedia(pdf('Revenue fell'), 'report.pdf');
const design = await prepareMedia(await png(40, 9000), 'design.png');
const shots = await Promise.all(Array.from({ length: 24 }, async (_, n) => prepareMedia(await png(64, 48, n), 'shot')));
const fileOf = (id) => [report, design, ...shots].find(({ media }) => media.id === id);
const store = {
  files: { media: async (_, id) => fileOf(id).bytes.toString('base64'), pdfText: async (_, id) => fileOf(id).text },
};
const base64Of = ({ bytes }) => bytes.toString('base64');

/** These stand-ins' models take only text, but their servers have others that take images. */
const TEXT_ONLY = /gpt-oss|deepseek|qwen3/;

test.each(Object.keys(STAND_INS))('%s takes attachments, and more screenshots than fit in a request', async (name) => {
  useCloudCredentials(tokens.url);
  const vendor = STAND_INS[name];
  const standIn = await startStandIn(vendor, () => ({ calls: [tool('read'), tool('read'), tool('read')] }));
  const config = resolveConfig({ models: { providers: standIn.providers } }, { env: {}, baseDir: '/' });
  const model = findModel(config, agentOf(config, 'main'), vendor.model);
  if (TEXT_ONLY.test(model.id)) model.input = [...model.input, 'image'];
  const context = [{ role: 'user', kind: 'message', text: 'Match these', media: [design.media, report.media] }];
  const turn = { store, context, session: { contextFrom: 0 } };
  const list = new MessageList();

  for (let at = 0; at <= shots.length; at += 3) {
    const messages = await messagesFor(turn, model, list, []);
    const { parts, usage } = await callModel({ ...requestTo(model), messages });
    const results = shots
      .slice(at, at + 3)
      .map(({ media }, call) => ({ call, name: 'read', text: '', media: [media] }));
    context.push({ role: 'assistant', model: model.ref, parts, usage }, { role: 'tool', results });
  }

  expect(standIn.refusals).toEqual([]);
  const last = standIn.accepted.at(-1);
  const sent = filesIn(JSON.parse(last));
  expect(sent).toEqual(expect.arrayContaining([design, ...shots.slice(-3)].map(base64Of)));
  expect(sent).not.toContain(base64Of(shots[0]));
  const takesPdfs = /claude|gpt-\d|gemini/.test(model.id);
  expect([sent.includes(base64Of(report)), last.includes('Revenue fell')]).toEqual([takesPdfs, !takesPdfs]);
});
