import { loadConfig } from '@brood/service';
import { type ClientFlags, findBrood } from '../connect.ts';
import { collectFindings, type Finding } from '../doctor/finding.ts';
import { checkConfiguration, checkPrograms } from '../doctor/own-host.ts';
import { checkProcesses } from '../doctor/processes.ts';
import { checkRedis } from '../doctor/redis.ts';
import { checkServices } from '../doctor/services.ts';
import { paint, pluralise } from '../terminal/format.ts';
import { oneLine, printJson } from '../terminal/text.ts';

const MARKS = { ok: ['green', '✓'], warn: ['yellow', '!'], fail: ['red', '✗'] } as const;

interface Flags extends ClientFlags {
  config?: string;
  /** `config` was typed, and did not come from the environment. */
  isFileNamed: boolean;
  redis?: string;
}

const checkHere = ({ config: asked }: Flags): Promise<Finding[]> =>
  collectFindings({
    configuration: loadConfig(asked).then(({ config, file }) => checkConfiguration(config, file)),
    programs: checkPrograms(),
  });

export async function doctor(flags: Flags): Promise<void> {
  const finding = findBrood(flags);
  const services = collectFindings({ services: finding.then(checkServices) });
  // This shell's folder, variables and programs need not be those of the running Brood, so that is asked if it answers.
  const asked = services.then(async (found) => {
    const answers = found.some(({ check }) => check === 'processes');
    const brood = answers && !flags.isFileNamed && (await finding);
    return (brood && (await checkProcesses(brood))) || checkHere(flags);
  });
  const findings = await collectFindings({ configuration: asked, redis: checkRedis(flags), services });

  if (flags.json) printJson(findings);
  else printFindings(findings);
  const failures = findings.filter(({ status }) => status === 'fail').length;
  if (failures > 0) throw new Error(`${pluralise(failures, 'check')} failed`);
}

function printFindings(findings: Finding[]): void {
  const width = Math.max(...findings.map(({ check }) => check.length));
  for (const { check, status, detail, fix } of findings) {
    const [colour, mark] = MARKS[status];
    console.log(`${paint(colour, mark)} ${check.padEnd(width)}  ${oneLine(detail)}`);
    if (fix) console.log(`  ${' '.repeat(width)}  ${paint('dim', '→')} ${fix}`);
  }
}
