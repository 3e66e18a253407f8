// JSON.parse keeps only the last of two equal keys, which silently drops a setting such as a `deny` list.
import { abridge } from '@brood/shared';
import { evaluate, type Location, type MemberNode, parse, traverse } from '@humanwhocodes/momoa';

const MAX_KEY_CHARS = 80;

/** An error in JSON text, with its position. */
export class JsonError extends Error {
  readonly line: number;
  readonly column: number;

  constructor(message: string, { line, column }: Location) {
    super(message);
    this.line = line;
    this.column = column;
  }

  /** The message as a compiler gives it. */
  in(file: string): string {
    return `${file}:${this.line}:${this.column}: ${this.message}`;
  }
}

/** Parses JSON or JSON5, and refuses an object that has a key twice. */
export function parseStrictJson(text: string, mode: 'json' | 'json5' = 'json'): unknown {
  const document = parseDocument(text, mode);
  traverse(document, {
    enter(node) {
      if ('members' in node) refuseDuplicateKeys(node.members as MemberNode[]);
    },
  });
  return evaluate(document);
}

function parseDocument(text: string, mode: 'json' | 'json5') {
  try {
    return parse(text, { mode });
  } catch (error) {
    if (error instanceof RangeError) throw new JsonError('it is nested too deeply', { line: 1, column: 1, offset: 0 });
    const location = error as Location;
    const found = text.codePointAt(location.offset);
    const what = found === undefined ? 'end' : JSON.stringify(String.fromCodePoint(found));
    throw new JsonError(`not valid ${mode.toUpperCase()}: unexpected ${what}`, location);
  }
}

function refuseDuplicateKeys(members: MemberNode[]): void {
  const lines = new Map<string, number>();
  for (const { name, loc } of members) {
    const key = name.type === 'String' ? name.value : name.name;
    const first = lines.get(key);
    if (first !== undefined) {
      const earlier = first === loc.start.line ? '' : `, first on line ${first}`;
      const quoted = JSON.stringify(abridge(key, MAX_KEY_CHARS));
      throw new JsonError(`the key ${quoted} is given twice${earlier}; merge the two`, loc.start);
    }
    lines.set(key, loc.start.line);
  }
}
