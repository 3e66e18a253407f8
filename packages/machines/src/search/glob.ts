import { posix } from 'node:path';
import { runInNewContext } from 'node:vm';
import picomatch from 'picomatch';

/** A glob becomes a backtracking regular expression, and runs on the event loop. An ordinary batch takes a millisecond. */
const BATCH_TIMEOUT_MS = 1000;
const MAX_GLOB_CHARS = 1000;
/** Leading folders that hold no wildcard. */
const LITERAL_FOLDERS = /^(?!!)[^*?[{\\]*\//;

/** A glob that ends as `*.ts` or `*.{ts,tsx}` does. */
const EXTENSION = /^(?!!)(?:.*\/)?(\*\.(?:\w+|\{\w+(?:,\w+)*\}))$/;

export interface Scope {
  /** The file or folder to search. */
  path: string;
  /** Lets ripgrep skip files that cannot match. */
  walkArgs: string[];
  /** Keeps the names, relative to `path`, that match. */
  filter(names: string[]): string[];
}

/**
 * As in .gitignore, a glob with no slash matches a file's name at any depth. It is matched here because ripgrep's own
 * `--glob` overrides ignore files, so that `*` would search node_modules.
 */
export function scopeOf(path: string, glob: string | undefined): Scope {
  if (!glob) return { path, walkArgs: [], filter: (names) => names };
  if (glob.length > MAX_GLOB_CHARS) throw new Error(`A glob may have at most ${MAX_GLOB_CHARS} characters.`);
  const folders = LITERAL_FOLDERS.exec(glob)?.[0] ?? '';
  const pattern = glob.includes('/') ? glob.slice(folders.length) || '**' : glob.replace(/^!?/, '$&**/');
  // To picomatch these are regular-expression syntax, but folders such as `(auth)` are common.
  const matches = picomatch(pattern.replace(/(?<!\\)[()|]/g, '\\$&'), { dot: true, posix: true, flags: 's' });
  const extension = EXTENSION.exec(glob)?.[1];
  return {
    walkArgs: extension ? [`--type-add=wanted:${extension}`, '--type=wanted'] : [],
    path: posix.isAbsolute(folders) ? folders : posix.join(path, folders),
    filter(names) {
      const run = () => names.filter((name) => matches(name));
      try {
        return runInNewContext('run()', { run }, { timeout: BATCH_TIMEOUT_MS });
      } catch {
        throw new Error('The glob takes too long to match. Use fewer wildcards.');
      }
    },
  };
}
