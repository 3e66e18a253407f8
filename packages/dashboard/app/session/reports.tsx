// What sub-agents report: results, and notices of a pause or of progress. Each is a line of JSON among text for the model.
import type { RunStatus, RunView } from '@brood/shared';
import { useState } from 'preact/hooks';
import { Output } from '../components/code.tsx';
import { Markdown } from '../components/markdown.tsx';
import { ErrorMessage } from '../components/states.tsx';
import { read } from '../data/api.ts';
import { formatInteger, plural, statusName } from '../data/format.ts';
import { useAction } from '../data/hooks.ts';
import { parseObject } from '../data/json.ts';
import { sessionLink } from '../data/route.ts';

/** The fields that hold a report's text, in order. */
const TEXT_FIELDS = ['error', 'result', 'partialAnswer', 'acknowledgment', 'progress', 'note'];

type Fields = Record<string, unknown>;

export const reportsIn = (text: string): Fields[] =>
  text.split('\n').flatMap<Fields>((line) => (line.startsWith('{"runId"') && parseObject(line)) || []);

export function ReportsSummary({ reports, areResults }: { reports: Fields[]; areResults: boolean }) {
  if (!areResults) return <>{reports.at(-1)?.status === 'paused' ? 'A sub-agent paused' : "A sub-agent's progress"}</>;
  const unfinished = reports.filter(({ status }) => status !== 'done').length;
  const cut = reports.filter((report) => report.cut).length;
  return (
    <>
      <span class="name">Received {plural(reports.length, 'result')}</span>
      {cut > 0 && <span>{formatInteger(cut)} cut short</span>}
      {unfinished > 0 && <span class="status failed">{formatInteger(unfinished)} did not finish</span>}
    </>
  );
}

export function Report({ report }: { report: Fields }) {
  const [whole, setWhole] = useState<RunView>();
  const loading = useAction();
  const { label, taskName, runId, sessionKey, status = 'running', cut } = report;
  const shown: Fields = whole
    ? { ...report, result: whole.result, partialAnswer: whole.partialResult, structured: whole.structured }
    : report;
  const texts = TEXT_FIELDS.map((name) => shown[name]).filter((part) => typeof part === 'string');
  const showAll = () => loading.run(async () => setWhole(await read<RunView>(`/runs/${runId}`)));
  return (
    <div class="report">
      <p class="byline">
        <a href={sessionLink(String(sessionKey))}>
          <b>{String(label ?? taskName ?? runId)}</b>
        </a>{' '}
        {statusName(status as RunStatus)}
      </p>
      {texts.map((text) => (
        <Markdown text={text} />
      ))}
      {shown.structured !== undefined && <Output title="Structured result" text={JSON.stringify(shown.structured)} />}
      {cut !== undefined && (
        <p class="run-note">
          <span>
            {whole
              ? 'The agent was handed only the start of this result.'
              : 'Cut short: the agent was handed only this much.'}
          </span>
          {!whole && (
            <button type="button" aria-expanded={false} aria-busy={loading.busy} onClick={showAll}>
              Show the whole result
            </button>
          )}
        </p>
      )}
      <ErrorMessage error={loading.error} />
    </div>
  );
}
