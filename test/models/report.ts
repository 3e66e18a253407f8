// What the transcripts of some trials show, as counts.
import { isRight } from './samples.ts';
import type { Job, Transcript, Trial } from './trial.ts';

const resultsOf = ({ messages }: Transcript) => messages.flatMap((one) => (one.role === 'tool' ? one.results : []));

const used = (run: Transcript, tool: string) => resultsOf(run).some(({ name, isError }) => name === tool && !isError);

const taskOf = ({ messages: [first] }: Transcript) => (first?.role === 'user' ? first.text : '');

const share = <T>(all: T[], counts: (one: T) => unknown) => `${all.filter(counts).length}/${all.length}`;

const tally = (words: string[]) =>
  [...Map.groupBy(words.toSorted(), (word) => word)].map(([word, all]) => `${all.length} ${word}`).join(', ') || 'none';

function endingOf({ status, code, waitingFor, endedAt }: Transcript): string {
  if (endedAt === undefined) return `unfinished (${waitingFor ? `waiting for ${waitingFor}` : status})`;
  return code ? `${status} (${code})` : status;
}

/** The runs that were asked about each file: by the parent, or in a `map` by the program. */
function childrenByFile(job: Job, { samples, runs }: Trial) {
  const children = runs.filter(({ parentRunId }) => parentRunId === (job === 'map' ? undefined : runs[0].runId));
  return samples.map((sample) => ({ sample, children: children.filter((run) => taskOf(run).includes(sample.path)) }));
}

function parentFigures(trials: Trial[]) {
  const delegated = (trial: Trial) =>
    trial.runs.length > trial.samples.length && childrenByFile('fan-out', trial).every(({ children }) => children[0]);
  const answered = ({ samples, runs }: Trial) => samples.every((sample) => isRight(runs[0].result, sample));
  return {
    'parent spawned': share(trials, ({ runs }) => runs.length > 1),
    'parent spawned a child for each file': share(trials, delegated),
    'parent yielded': share(trials, ({ runs }) => runs.length > 1 && used(runs[0], 'sessions_yield')),
    'parent answered rightly': share(trials, answered),
    'parent answered rightly, having delegated': share(trials, (trial) => delegated(trial) && answered(trial)),
  };
}

export function figuresOf(job: Job, trials: Trial[]): Record<string, string> {
  const children = trials
    .flatMap((trial) => childrenByFile(job, trial))
    .flatMap(({ sample, children }) => children.map((run) => ({ sample, run })));
  const runs = trials.flatMap((trial) => trial.runs);
  return {
    ...(job === 'fan-out' && parentFigures(trials)),
    'child read a file': share(children, ({ run }) => used(run, 'read')),
    'child answered rightly': share(children, ({ run, sample }) => isRight(run.result, sample)),
    'tool calls that succeeded': share(runs.flatMap(resultsOf), ({ isError }) => !isError),
    'runs ended': tally(runs.map(endingOf)),
    seconds: String(Math.round(trials.reduce((sum, { seconds }) => sum + seconds, 0))),
  };
}
