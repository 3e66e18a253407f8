// JSON.parse silently keeps only the last of two equal keys, which can drop a `deny` list, and rounds numbers.
import { closingQuoteIn, parseJsonOr } from '../json.ts';
import { invalid, refuse } from '../refusal.ts';
import { abridge } from '../text.ts';
import { inexactMetadataIn } from './metadata.ts';

const MAX_KEY_CHARS = 80;

/** One pass that builds no values, since a syntax tree of the largest request would take too much memory. */
function duplicateKeyIn(json: string): string | undefined {
  const openObjects: Set<unknown>[] = [];
  let [start, end] = [0, 0];
  for (let at = 0; at < json.length; at++) {
    const char = json[at];
    if (char === '"') {
      start = at;
      at = closingQuoteIn(json, start);
      end = at + 1;
    } else if (char === '{') openObjects.push(new Set());
    else if (char === '}') openObjects.pop();
    else if (char === ':') {
      const [keys, key] = [openObjects.at(-1), parseJsonOr(json.slice(start, end), undefined)];
      // Text that is not JSON gets the parser's error instead.
      if (!keys || typeof key !== 'string') return undefined;
      if (keys.has(key)) return parseJsonOr(json, undefined) === undefined ? undefined : key;
      keys.add(key);
      start = end;
    }
  }
  return undefined;
}

/** What parsing would drop from a request or change in it, if anything. The text must be within the JSON limits. */
export function parsingLossIn(json: string): string | undefined {
  const key = duplicateKeyIn(json);
  if (key === undefined) return inexactMetadataIn(json);
  return `The key ${JSON.stringify(abridge(key, MAX_KEY_CHARS))} is given twice in one object. Merge the two.`;
}

export function refuseLossyJson(json: string): void {
  const problem = parsingLossIn(json);
  if (problem) refuse(invalid('invalid_request', problem));
}
