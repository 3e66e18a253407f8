// Makes requests from a JSON Schema, with somebody else's names in each field that takes text.
import { hash } from 'node:crypto';
import { join, relative } from 'node:path';

/** What a field, or the segment before a route's parameter, is expected to name. Any other is tried with every kind. */
const KINDS: [RegExp, string[]][] = [
  [/^(runs|runIds|treeId|parentRunId|ids)$/, ['run']],
  [/^(runId|target)$/, ['run', 'word']],
  [/^sessions$|sessionKey$/i, ['session']],
  [/^(schedules|scheduleId)$/, ['schedule']],
  [/^approvals$/, ['approval']],
  [/^erasures$/, ['erasure']],
  [/^pending$/, ['message']],
  [/^media$/, ['media']],
  [/^(principals?|tokens|user|actor)$/, ['principal']],
  [/^(projects|projectId)$/, ['project']],
  [/^(q|label|group|groupId|taskName|metadata\..*)$/, ['word']],
  [/^(cwd|workdir|project|projectGitUrl|mountPath)$/, ['folder']],
  [/^(path|glob)$/, ['folder', 'file']],
  [/^worktreeBaseRef$/, ['ref']],
  [/^sessionId$/, ['process']],
];

/** How many names are drawn for a field of no known kind. */
const DRAWN = 1;

/** Yields values for fields, the same ones for the same seed. Paths are also given from `home`. */
export function namesOf(others, home, seed) {
  const all = (kind) => others.flatMap(({ names }) => names[kind]);
  const folder = all('folder').flatMap((path) => [path, relative(home, path)]);
  const byKind = {
    ...Object.fromEntries(Object.keys(others[0].names).map((kind) => [kind, all(kind)])),
    folder,
    file: folder.map((path) => join(path, 'note')),
  };
  let draws = 0;
  const draw = (values, count) =>
    values
      .map((value) => ({ value, rank: hash('sha1', `${seed} ${draws++}`) }))
      .sort((a, b) => a.rank.localeCompare(b.rank))
      .slice(0, count)
      .map(({ value }) => value);
  const everyKind = Object.values(byKind).flat();
  const kindsOf = (field) => KINDS.find(([pattern]) => pattern.test(field))?.[1];
  return {
    ...byKind,
    draw,
    /** For a route's parameter, which decides whose thing is meant. */
    all: (field) => kindsOf(field)?.flatMap((kind) => byKind[kind]) ?? everyKind,
    /** For a field of a body, a query or a tool call. */
    some: (field, count) => kindsOf(field)?.flatMap((kind) => draw(byKind[kind], count)) ?? draw(everyKind, DRAWN),
  };
}

const choicesOf = (schema) => schema.anyOf ?? schema.oneOf ?? [schema];

/** Copies of `value` that each have one of the names in one place. */
function* filled(schema, value, field, namesFor) {
  for (const choice of choicesOf(schema)) {
    if (choice.enum || 'const' in choice) continue;
    if ([choice.type].flat().includes('string')) yield* namesFor(field);
    else if (choice.type === 'boolean') yield true;
    else if (choice.type === 'array' && choice.items)
      for (const item of filled(choice.items, undefined, field, namesFor)) yield [item];
    else
      for (const [name, property] of Object.entries(choice.properties ?? {}))
        for (const inner of filled(property, value?.[name], name, namesFor)) yield { ...value, [name]: inner };
  }
}

/** Fields in which a request carries its sender's mark, by which the model knows whose it is. */
const OWN_TEXT = new Set(['task', 'message']);

/** What a field needs beside it, if the request is to get as far as the check of its rights. */
const NEEDS = {
  projectId: { worktree: true },
  worktreeName: { worktree: true, projectId: 'app' },
  worktreeBaseRef: { worktree: true, projectId: 'app' },
  worktreeCarryChanges: { worktree: true, projectId: 'app' },
  groupId: { collect: true },
};

/** With one of these, the task is to search the folder that it is given. */
const MOVES_CHILD = /^(cwd|project|worktree|requesterSessionKey)/;

/** Values for what schemas require. A decision is not required by its schema, but by a refinement. */
const requiredValues = (mark) => ({
  task: `Say ${mark}`,
  message: `Say ${mark}`,
  cron: '0 0 29 2 *',
  spawn: { task: mark },
  decision: 'allow',
  sender: mark,
  path: 'tried',
  pattern: 'mar[k]',
  command: 'cat note; ls',
  edits: [{ oldText: 'mark', newText: mark }],
  ids: ['last'],
});

/** The least that fits a schema, once for each of its actions. */
export function plainInputs({ properties = {}, required = [] } = {}, mark) {
  const values = requiredValues(mark);
  const needed = [...required, ...['decision', 'message'].filter((name) => name in properties)];
  const plain = Object.fromEntries(needed.map((name) => [name, values[name] ?? properties[name].enum?.[0] ?? mark]));
  const waits = Object.fromEntries(
    ['timeoutSeconds', 'waitSeconds'].flatMap((name) => (properties[name]?.minimum === 0 ? [[name, 0]] : [])),
  );
  return (properties.action?.enum ?? [undefined]).map((action) => ({ ...plain, ...waits, ...(action && { action }) }));
}

/** The plain inputs, and each with up to `count` of the others' names in each field but those in `except`. */
export function inputsOf(schema = {}, { mark, names, count, except = [] }) {
  const namesFor = (field) => (OWN_TEXT.has(field) ? [] : names.some(field, count));
  const fields = Object.entries(schema.properties ?? {}).filter(([name]) => !except.includes(name));
  return plainInputs(schema, mark).flatMap((plain) => [
    plain,
    ...fields.flatMap(([name, property]) =>
      [...filled(property, plain[name], name, namesFor)].map((value) => ({
        ...plain,
        ...NEEDS[name],
        ...(plain.task && MOVES_CHILD.test(name) && { task: `Look ${mark}` }),
        [name]: value,
      })),
    ),
  ]);
}
