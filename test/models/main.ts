// Runs a fan-out over a repository's files on real models, and reports how they did.
import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { interruptSignal } from '../../packages/cli/src/interrupt-signal.ts';
import { oneLine } from '../../packages/cli/src/terminal/text.ts';
import { figuresOf } from './report.ts';
import { drawSamples } from './samples.ts';
import { hosted, servedBy, startLlamaServer, type Target } from './targets.ts';
import { JOBS, type Job, runTrial, type Trial } from './trial.ts';

const USAGE = `Usage: npm run test:models -- [options]
Tries each server given here, and the default model of each provider whose key is set, which costs money.
  --llama URL       a llama.cpp server; --llama-model NAME, if it has several
  --gguf FILE       a model file, to start llama-server on
  --ollama URL      an Ollama server; --ollama-model NAME, if it has several
  --folder DIR      the git repository to take files from (this one)
  --trials N        trials of each job (5)
  --files N         files in each trial (3)
  --only JOB        only this job: ${Object.keys(JOBS).join(' or ')}
  --tools A,B       only these tools (Brood's default: all)
  --timeout N       seconds for one trial (600)
  --max-tokens N    the longest reply of a llama.cpp or Ollama model (Brood's default)`;

const NAMES = 'llama llama-model gguf ollama ollama-model folder trials files only tools timeout max-tokens'.split(' ');

async function readOptions() {
  const { values } = parseArgs({ options: Object.fromEntries(NAMES.map((name) => [name, { type: 'string' }])) });
  const count = (name: string) => {
    if (!/^[1-9]\d{0,5}$/.test(values[name] ?? '1')) throw new Error(`--${name}: must be from 1 to 999999`);
    return values[name] && Number(values[name]);
  };
  const path = (name: string) => values[name] && resolve(process.env.INIT_CWD ?? '', values[name]);
  if (values.only && !Object.hasOwn(JOBS, values.only)) throw new Error(`--only: there is no job "${values.only}"`);
  if (values.llama && values.gguf) throw new Error('give --llama or --gguf, not both');
  const [timeoutSeconds, maxTokens] = [count('timeout') ?? 600, count('max-tokens')];
  const folder = path('folder') ?? join(import.meta.dirname, '../..');
  const draws = drawSamples(folder, count('trials') ?? 5, count('files') ?? 3);

  const addresses = { llama: values.gguf ? await startLlamaServer(path('gguf')) : values.llama, ollama: values.ollama };
  const targets = hosted();
  for (const [name, address] of Object.entries(addresses)) {
    if (address) targets.push(await servedBy(name, address, values[`${name}-model`], maxTokens));
  }
  if (targets.length === 0) {
    throw new Error(
      'no model to try: name a server or a file, or set ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY',
    );
  }
  const jobs = (values.only ? [values.only] : Object.keys(JOBS)) as Job[];
  return {
    targets: targets.map((target) => ({ ...target, tools: values.tools?.split(',') })),
    draws,
    timeoutSeconds,
    jobs,
  };
}

const { targets, draws, timeoutSeconds, jobs } = await readOptions().catch((error) => {
  console.error(`${error.message}\n\n${USAGE}`);
  process.exit(2);
});
const interrupted = interruptSignal();
const transcripts = await mkdtemp(join(tmpdir(), 'brood-transcripts-'));
console.log(`Transcripts go to ${transcripts}`);

async function measure(target: Target, job: Job): Promise<Trial[]> {
  console.log(`\n${target.model}, ${job}`);
  const trials: Trial[] = [];
  for (const [index, samples] of draws.entries()) {
    const signal = AbortSignal.any([interrupted, AbortSignal.timeout(timeoutSeconds * 1000)]);
    const trial = await runTrial(target, job, samples, signal);
    if (interrupted.aborted) process.exit(interrupted.reason.exitCode);
    trials.push(trial);
    const name = `${target.model.replace(/[^\w.-]/g, '_')}-${job}-${index + 1}.json`;
    await writeFile(join(transcripts, name), JSON.stringify(trial, undefined, 2));
    const { seconds, 'runs ended': endings } = figuresOf(job, [trial]);
    const error = trial.runs.find((run) => run.error)?.error;
    console.log(`  trial ${index + 1}, ${seconds} s: ${endings}${error ? `: ${oneLine(error)}` : ''}`);
  }
  for (const [name, figure] of Object.entries(figuresOf(job, trials))) console.log(`  ${name.padEnd(44)}${figure}`);
  return trials;
}

// A wrong answer is a figure. A model that could not be called at all is a failure.
let failed = false;
for (const target of targets) {
  for (const job of jobs) {
    const runs = (await measure(target, job)).flatMap((trial) => trial.runs);
    if (runs.some(({ usage }) => usage.totalTokens > 0)) continue;
    console.error(`${target.model} never replied.`);
    failed = true;
  }
}
process.exit(failed ? 1 : 0);
