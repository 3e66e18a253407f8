import { type Finding, messageOf } from '@brood/shared';

export type { Finding };

/** Any working dependency answers well within this. */
export const CHECK_TIMEOUT_MS = 5000;

export const findingsOf = (check: string) => ({
  ok: (detail: string): Finding => ({ check, status: 'ok', detail }),
  warn: (detail: string, fix?: string): Finding => ({ check, status: 'warn', detail, fix }),
  fail: (detail: string, fix?: string): Finding => ({ check, status: 'fail', detail, fix }),
});

/** The findings of checks, by name. What a check throws already says what to do, and becomes its failure. */
export async function collectFindings(checks: Record<string, Promise<Finding[]>>): Promise<Finding[]> {
  const all = Object.entries(checks).map(([name, check]) =>
    check.catch((error) => [findingsOf(name).fail(messageOf(error))]),
  );
  return (await Promise.all(all)).flat();
}
