import { useEffect, useState } from 'preact/hooks';
import { changes, Refusal, read } from './api.ts';
import { formatInteger } from './format.ts';

const RETRY_MS = 2000;

export interface Resource<T> {
  data?: T;
  error?: Error;
}

interface ResourceOptions<T> {
  everyMs?: number;
  whileHidden?: boolean;
  /** It is read again when this changes. */
  version?: unknown;
  /** For data that takes more than one request. The path must hold all that it depends on. */
  reader?(path: string): Promise<T>;
}

/** Fetches a path. The last data stays while Brood cannot be reached. */
export function useResource<T>(
  path: string | undefined,
  { everyMs, whileHidden, version, reader = read }: ResourceOptions<T> = {},
): Resource<T> {
  const [state, setState] = useState<Resource<T> & { path?: string }>({});
  useEffect(() => {
    if (path === undefined) return;
    let timer: number | undefined;
    let wanted = true;
    const again = (delayMs: number | undefined) => {
      if (delayMs)
        timer = window.setTimeout(() => (document.hidden && !whileHidden ? again(delayMs) : load()), delayMs);
    };
    const load = async () => {
      const outcome: Resource<T> = await reader(path).then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (!wanted) return;
      const isRetryable = outcome.error && !(outcome.error instanceof Refusal);
      setState((before) => (isRetryable && before.path === path && before.data ? before : { ...outcome, path }));
      again(isRetryable ? RETRY_MS : everyMs);
    };
    void load();
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [path, everyMs, version, changes.value]);
  return state.path === path ? state : {};
}

/** An async action for a button: runs one at a time, and keeps its error. */
export function useAction() {
  const [state, setState] = useState<{ busy?: boolean; error?: Error }>({});
  async function run(action: () => Promise<unknown>): Promise<void> {
    if (state.busy) return;
    setState({ busy: true });
    setState({
      error: await action().then(
        () => undefined,
        (error: Error) => error,
      ),
    });
  }
  return { ...state, run };
}

/** With a count, it leads the title, where even a narrow tab shows it. */
export function useTitle(title: string, count = 0): void {
  useEffect(() => {
    document.title = `${count > 0 ? `(${formatInteger(count)}) ` : ''}${title} · Brood`;
  }, [title, count]);
}
