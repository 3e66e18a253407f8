// One job on one model, through a Brood of its own that has default settings and a copy of the files.
import { mkdir, mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { Brood, RunHandle, RunView } from '@brood/client';
import { type EntryView, resolveConfig } from '@brood/shared';
import { withTemporaryBrood } from '../../packages/cli/src/temporary-brood.ts';
import type { Sample } from './samples.ts';
import type { Target } from './targets.ts';

export type Transcript = RunView & { messages: EntryView[] };

export interface Trial {
  samples: Sample[];
  /** Every run as it stood at the end, parents first. */
  runs: Transcript[];
  seconds: number;
}

export const JOBS = {
  /** The model delegates, waits and gathers. */
  'fan-out': (brood: Brood, samples: Sample[]) => [
    brood.start(
      [
        'I need the first line of each of these files:',
        ...samples.map(({ path }) => `- ${path}`),
        'Start one sub-agent for each file, to read it. Wait for their results, then list each path with its first line.',
      ].join('\n'),
    ),
  ],
  /** A program delegates, so children are measured even on a model that never spawns. */
  map: (brood: Brood, samples: Sample[]) =>
    samples.map(({ path }) => brood.spawn(`Read the file ${path} and reply with only its first line.`)),
};

export type Job = keyof typeof JOBS;

async function transcriptOf(brood: Brood, { runId, sessionKey }: RunView): Promise<Transcript> {
  const messages: EntryView[] = [];
  for (let query = ''; ; ) {
    const page = await brood.request('GET', `/v1/sessions/${encodeURIComponent(sessionKey)}/history${query}`);
    messages.unshift(...page.messages.filter((message) => message.runId === runId));
    if (page.nextBefore === undefined) return { ...(await brood.request('GET', `/v1/runs/${runId}`)), messages };
    query = `?before=${page.nextBefore}`;
  }
}

/** Runs that are unfinished when `signal` aborts are reported as they stand. */
export async function runTrial(target: Target, job: Job, samples: Sample[], signal: AbortSignal): Promise<Trial> {
  // The model has its usual tools, `write` and `exec` among them, so it never gets the repository itself.
  const workspace = await mkdtemp(join(tmpdir(), 'brood-models-'));
  try {
    for (const { path, text } of samples) {
      await mkdir(dirname(join(workspace, path)), { recursive: true });
      await writeFile(join(workspace, path), text);
    }
    const settings = {
      models: { providers: target.providers },
      tools: { allow: target.tools },
      agents: { defaults: { model: target.model, workspace } },
    };
    const config = resolveConfig(settings, { env: process.env, baseDir: workspace });
    return await withTemporaryBrood({ config }, undefined, async (brood) => {
      const started = performance.now();
      const handles: RunHandle[] = await Promise.all(JOBS[job](brood, samples));
      await Promise.all(handles.map((handle) => handle.wait({ signal }))).catch((error) => {
        if (!signal.aborted) throw error;
      });
      const seconds = (performance.now() - started) / 1000;
      const trees = await Promise.all(handles.map((handle) => handle.tree()));
      return { samples, seconds, runs: await Promise.all(trees.flat().map((run) => transcriptOf(brood, run))) };
    });
  } finally {
    await rm(workspace, { recursive: true, force: true });
  }
}
