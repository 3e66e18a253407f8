import type { WaitClock } from '@brood/shared';

/**
 * Where a turn's files are and its commands run. Paths are absolute, or relative to the working folder.
 * Errors are worded for the model that made the call.
 */
export interface Machine {
  /** A regular file's bytes, read no further than the caller iterates. */
  readFile(path: string): AsyncIterable<Buffer>;
  /** Creates or replaces a file in one step. Makes its parent folders, and keeps the mode of a file it replaces. */
  writeFile(path: string, content: string | Buffer): Promise<void>;
  /**
   * Replaces a file with `change` of its bytes, after earlier writes to it. If `change` throws, it is left alone.
   * With `create`, a missing file counts as an empty one.
   */
  updateFile(path: string, change: (content: Buffer) => Buffer, options?: { create?: boolean }): Promise<void>;
  /** The absolute path that this one leads to through every link, whether or not anything is there. */
  realPath(path: string): Promise<string>;
  /** A folder's entries, in no order. */
  listFolder(path: string): AsyncIterable<FolderEntry>;
  /** Regular files that `readFile` may read, or lines of them, in order of path. It follows no symlink under `path`. */
  search(query: SearchQuery): Promise<SearchHit[]>;

  start(command: Command): Promise<MachineProcess>;
  /** The background processes that are running, or whose outcome has not been collected. */
  backgroundProcesses(): MachineProcess[];
  /** Kills every process, and refuses to start another. Resolves to those whose outcome has not been collected. */
  close(): Promise<MachineProcess[]>;
}

export interface FolderEntry {
  name: string;
  kind: 'file' | 'folder' | 'link' | 'other';
}

export interface SearchQuery {
  /** A file or a folder. */
  path: string;
  glob?: string;
  /** Also what .gitignore, .ignore and the like leave out. */
  includeIgnored?: boolean;
  /** Without it, every file is a hit. */
  text?: TextQuery;
  limit: number;
  signal: AbortSignal;
}

export interface TextQuery {
  /** In ripgrep's syntax. */
  pattern: string;
  ignoreCase?: boolean;
  literal?: boolean;
  multiline?: boolean;
  /** Lines before and after each match. */
  context?: number;
  /** One hit for each file, with the number of its lines that match. */
  countOnly?: boolean;
}

export interface SearchHit {
  /** It begins as the query's path does. */
  path: string;
  count?: number;
  line?: { number: number; text: string; isMatch: boolean };
}

export interface Command {
  /** Shell text: for bash, or sh where there is no bash. */
  command: string;
  workdir?: string;
  /** Added to the scrubbed environment. Must not come from a model: it also reaches what starts the sandbox. */
  env?: Record<string, string>;
  /** A background process has an open standard input, and is listed until its outcome is collected. */
  background?: boolean;
  timeoutMs?: number;
  /** Its waits do not count against `timeoutMs`. */
  clock?: WaitClock;
  /** Kills the process, background or not. */
  signal?: AbortSignal;
}

/** As in a shell, a command ended by a signal that we did not send exits with 128 plus the signal's number. */
export type Outcome = { status: 'exited'; exitCode: number } | { status: 'timed-out' } | { status: 'killed' };

/** A command and all that it started. They end together. */
export interface MachineProcess {
  readonly id: string;
  readonly command: string;
  /** Undefined while it runs. */
  readonly outcome: Outcome | undefined;
  /** Never rejects. */
  readonly ended: Promise<Outcome>;
  /** Takes what it has printed to either stream since the last call, with the middle cut from long output. */
  collect(): { output: string; outcome: Outcome | undefined };
  write(input: string): void;
  endInput(): void;
  kill(): Promise<Outcome>;
}
