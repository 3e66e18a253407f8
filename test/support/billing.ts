const cost = { input: 3, output: 15 };
const models = [{ id: 'scripted', contextWindow: 200_000, maxTokens: 4096, cost }, { id: 'other' }];

/** Settings in which `local/scripted` has a price, and `local/other` has none. */
export const priced = { models: { providers: { local: { models } } } };
export const usdOf = (input, output) => (input * cost.input + output * cost.output) / 1e6;

/** Answers as a provider would: it counts the request, and writes as much as it may, up to `most`. */
export function replyCounted(call, most, ...parts) {
  const { max_tokens, max_completion_tokens = max_tokens } = call.body;
  const usage = [Math.ceil(JSON.stringify(call.body).length / 4), Math.min(most, max_completion_tokens)];
  call.reply(...parts, { usage });
  return { tokens: usage[0] + usage[1], usd: usdOf(...usage) };
}
