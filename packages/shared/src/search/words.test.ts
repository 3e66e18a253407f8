import { expect, test } from 'vitest';
import { hasWords, parseWordQuery } from './words.ts';

const finds = (query, text) => hasWords([text], parseWordQuery(query));

test.each([
  ['INVOICE 4711', 'Pay invoice #4711.'],
  ['cafe', 'Un CAFÉ'],
  ['café', 'cafe\u0301'],
  ['strasse', 'Die Straße'],
  ['οδοσ', 'ΟΔΌΣ'],
  ['istanbul', 'İstanbul'],
  ['ОТЧЁТ', 'квартальный отчёт'],
  ['تقرير', 'هذا تقرير جديد'],
  ['किताब', 'यह किताब है'],
  ['报告', '请总结季度报告。'],
  ['总', '请总结季度报告。'],
  ['東京都', '東京都に行く'],
  ['データ', 'ﾃﾞｰﾀベース'],
  ['redis 备份', '检查Ｒｅｄｉｓ的备份'],
  ['보고서', '보고서를 요약해'],
  ['รายงาน', 'สรุปรายงานนี้'],
  ['🚀', 'Ship🚀it'],
  ['login.ts', '\ufeffFix src/login.ts\r\n'],
  ['cooperate', 'co\u00adoperate'],
  ['"a" OR -b*', 'a or b'],
])('%s is found in %s', (query, text) => expect(finds(query, text)).toBe(true));

test.each([
  ['voice', 'invoice'],
  ['inv*', 'invoice'],
  ['a OR b', 'a b'],
  ['%', 'anything % at all'],
  ['東京都', '東京と京都'],
  ['мой', 'мои'],
  ['किताब', 'कताब'],
])('%s is not found in %s', (query, text) => expect(finds(query, text)).toBe(false));

test('the longest text is split without overflowing the stack', () => {
  for (const letter of ['a', '漢', '\u0301']) expect(finds('end', `e${letter.repeat(1_000_000)} end`)).toBe(true);
});
