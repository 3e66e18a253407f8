import type { Dispatcher } from 'undici';
import type { ResponseHeaders } from './rate-limits.ts';

/** Takes a response's body as it arrives. */
export interface BodyReader {
  add(chunk: Buffer): void;
  end(): void;
  fail(error: Error): void;
}

export interface ResponseHandler {
  /** `stop` closes the connection. */
  onResponse(status: number, headers: ResponseHeaders, stop: () => void): BodyReader;
  onNoResponse(error: Error): void;
}

/** Like undici's `request`, without the cost of a Node stream for each response. */
export function post(
  dispatcher: Dispatcher,
  options: Dispatcher.DispatchOptions,
  signal: AbortSignal | null | undefined,
  handler: ResponseHandler,
): void {
  let request: Dispatcher.DispatchController | undefined;
  let reader: BodyReader | undefined;
  const abort = () => (request ? request.abort(signal?.reason) : handler.onNoResponse(signal?.reason));
  signal?.throwIfAborted();
  signal?.addEventListener('abort', abort);
  dispatcher.dispatch(options, {
    onRequestStart(controller) {
      request = controller;
      if (signal?.aborted) abort();
    },
    onResponseStart(controller, status, headers) {
      if (status >= 200) reader = handler.onResponse(status, headers, () => controller.abort(new Error('not wanted')));
    },
    onResponseData: (_, chunk) => reader?.add(chunk),
    onResponseEnd() {
      signal?.removeEventListener('abort', abort);
      reader?.end();
    },
    onResponseError(_, error) {
      signal?.removeEventListener('abort', abort);
      if (reader) reader.fail(error);
      else handler.onNoResponse(error);
    },
  });
}
