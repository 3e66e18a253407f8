import { expect } from 'vitest';

/** Streams the start of a run's reply, and waits until its executor has it, without watching the session. */
export async function streamTo({ store }, runId, call, text) {
  call.stream(text);
  const streamed = async () => (await store.streamed.of(await store.records.runs([runId]))).get(runId)?.text;
  await expect.poll(streamed).toBe(text);
}
