import { expect, onTestFinished, test, vi } from 'vitest';
import { retryAfterMsOf, spentLimitIn } from './rate-limits.ts';

const NOW = Date.UTC(2026, 0, 1);

test.each([
  ['Rate limit reached for gpt-5 on tokens per min (TPM). Please try again in 24.5s. Visit', 24_500],
  ['Please try again in 20ms.', 20],
  ['Please try again in 2m59.56s. Need more tokens?', 179_560],
  ['Please retry after 6 seconds.', 6000],
  ['Try again in 2 minutes', 120_000],
  ['{"retryDelay": "1.5s"}', 1500],
  ['Please try again in a moment.', undefined],
])('the delay in %j', (text, ms) => {
  expect(retryAfterMsOf(text)).toBe(ms);
});

const openAi = (unit, limit, remaining, reset) => ({
  [`x-ratelimit-limit-${unit}`]: limit,
  [`x-ratelimit-remaining-${unit}`]: remaining,
  [`x-ratelimit-reset-${unit}`]: reset,
});

test.each([
  [openAi('requests', '60', '59', '1s'), undefined],
  [openAi('requests', '-1', '-1', '0'), undefined],
  [openAi('requests', '60', '0', 'soon'), undefined],
  [openAi('requests', '60', '0', '30s'), { resetMs: 30_000, perSecond: 2 }],
  [{ ...openAi('requests', '60', '0', '1s'), ...openAi('tokens', '30000', '120', '6m0s') }, { resetMs: 60_000 }],
  [openAi('tokens-minute', '60000', '0', '11.5'), { resetMs: 11_500 }],
  [{ 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': String(NOW + 5000) }, { resetMs: 5000 }],
  [
    {
      'anthropic-ratelimit-input-tokens-limit': '30000',
      'anthropic-ratelimit-input-tokens-remaining': '0',
      'anthropic-ratelimit-input-tokens-reset': '2026-01-01T00:00:42Z',
    },
    { resetMs: 42_000 },
  ],
])('the spent limit in %j', (headers, expected) => {
  vi.setSystemTime(NOW);
  onTestFinished(() => vi.useRealTimers());
  expect(spentLimitIn(headers)).toEqual(expected);
});
