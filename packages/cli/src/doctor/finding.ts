export interface Finding {
  check: string;
  /** Only `fail` makes the command fail. */
  status: 'ok' | 'warn' | 'fail';
  detail: string;
  fix?: string;
}

/** Any working dependency answers well within this. */
export const CHECK_TIMEOUT_MS = 5000;

export const findingsOf = (check: string) => ({
  ok: (detail: string): Finding => ({ check, status: 'ok', detail }),
  warn: (detail: string, fix?: string): Finding => ({ check, status: 'warn', detail, fix }),
  fail: (detail: string, fix?: string): Finding => ({ check, status: 'fail', detail, fix }),
});
