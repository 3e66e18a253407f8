export const UNIT_MS: Record<string, number> = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DELAY = /^\+(\d{1,9})([smhd])$/;
const DATE_AND_TIME = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)?)$/;

export const isDelay = (text: string): boolean => DELAY.test(text);

/** Reads a delay such as `+10m`, or a date and time, which without an offset is this machine's. */
export function parseStartTime(text: string, now = Date.now(), flag = '--start-at'): number {
  const [, count, unit = ''] = DELAY.exec(text) ?? [];
  if (count) return now + Number(count) * (UNIT_MS[unit] ?? 0);
  const [, date, time] = DATE_AND_TIME.exec(text) ?? [];
  const at = Date.parse(`${date}T${time}`);
  // `Date` takes 30 February for 2 March.
  if (date && !Number.isNaN(at) && new Date(date).toISOString().startsWith(date)) return at;
  throw new Error(`${flag}: "${text}" is no time. Write it as +10m, +2h, "2030-05-01 09:00" or 2030-05-01T07:00Z.`);
}
