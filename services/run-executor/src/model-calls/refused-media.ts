// No table knows what every server takes. An image that one refuses would be in every later request too, so a refused
// request is sent again with fewer. What had to go is recorded, and stays out for that model.
import type { UserEntry } from '@brood/shared';
import { callModel } from '../model/call-model.ts';
import { ModelError } from '../model/model-error.ts';
import type { Message, ModelReply, ModelRequest } from '../model/types.ts';
import type { Turn } from '../turn/turn.ts';

/** The conversation of a request, with more entries at its end. */
export type RenderWith = (more: UserEntry[]) => Promise<Message[]>;

/** Local servers answer 500 to an image that they cannot take. */
const NAMES_MEDIA = /image|pdf|file (content )?part|multimodal|mmproj/i;
const PAYLOAD_TOO_LARGE = 413;

/** A reply that the provider filtered was paid for, and one reservation covers only one such call. */
const mayBeAboutMedia = (error: unknown): error is ModelError =>
  error instanceof ModelError &&
  ((error.kind === 'permanent' && !error.mayHaveBilled) ||
    error.status === PAYLOAD_TOO_LARGE ||
    (error.kind === 'transient' && NAMES_MEDIA.test(error.message)));

const countFiles = (messages: Message[]): number =>
  messages
    .flatMap((message) => {
      if (message.role === 'tool') return message.results.flatMap(({ media }) => media ?? []);
      return (message.role === 'user' && message.media) || [];
    })
    .filter(({ type }) => type === 'file').length;

export async function callWithMediaFallback(
  turn: Turn,
  request: ModelRequest,
  render?: RenderWith,
): Promise<ModelReply> {
  try {
    return await callModel(request);
  } catch (refusal) {
    const sent = countFiles(request.messages);
    if (!render || sent === 0 || !mayBeAboutMedia(refusal)) throw refusal;
    // First as if there were too many, then as if a new one were bad, then as if the model took none.
    for (const which of ['earlier', 'latest', 'all'] as const) {
      const refusedMedia = { model: request.model.ref, which };
      const entry: UserEntry = { role: 'user', kind: 'runtime', text: '', refusedMedia };
      const messages = await render([entry]);
      if (which !== 'all' && [0, sent].includes(countFiles(messages))) continue;
      try {
        const reply = await callModel({ ...request, messages });
        turn.append(entry);
        const fields = { runId: turn.run.id, ...refusedMedia };
        turn.executor.log.warn(fields, `images or PDFs were left out of a request: ${refusal.message}`);
        return reply;
      } catch (error) {
        if (which === 'all' || !mayBeAboutMedia(error)) throw error;
      }
    }
    throw refusal;
  }
}
