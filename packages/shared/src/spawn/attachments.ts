import { isRecord } from '../json.ts';
import type { Attachment } from '../lifecycle/effects.ts';
import { LIMITS } from '../limits.ts';
import type { SpawnArgs } from './schema.ts';

export const NOT_KEPT = '[not kept]';

const BASE64 = /^[A-Za-z0-9+/_\s-]*={0,2}$/;

export function attachmentsProblem({ attachments = [] }: SpawnArgs): string | undefined {
  const names = new Set<string>();
  let total = 0;
  for (const { name, content, encoding = 'utf8' } of attachments) {
    const file = `attachments: ${JSON.stringify(name)}`;
    if (names.has(name)) return `${file} is there twice.`;
    names.add(name);
    // A model that repeats its own call copies it from the transcript.
    if (content === NOT_KEPT) return `${file} has a placeholder for its content. Write the content out again.`;
    const bytes = Buffer.from(content, encoding).length;
    if (bytes > LIMITS.attachmentBytes) return `${file} has ${bytes} bytes; the limit is ${LIMITS.attachmentBytes}.`;
    if (encoding === 'base64' && !BASE64.test(content.trimEnd())) return `${file} is not valid base64.`;
    total += bytes;
  }
  const limit = LIMITS.attachmentsTotalBytes;
  return total > limit ? `attachments: together they have ${total} bytes; the limit is ${limit}.` : undefined;
}

export function attachedFiles({ attachments = [], attachAs }: SpawnArgs): Attachment[] {
  const folders = attachAs?.mountPath?.split('/').filter(Boolean) ?? [];
  return attachments.map(({ name, content, encoding = 'utf8' }) => ({
    path: [...folders, name].join('/'),
    base64: Buffer.from(content, encoding).toString('base64'),
  }));
}

/** A spawn's coerced arguments as a transcript keeps them, or nothing if they attach no files. */
export function withoutAttachmentContent(args: unknown): Record<string, unknown> | undefined {
  if (!isRecord(args) || args.attachments === undefined) return undefined;
  const redact = (file: unknown) => (isRecord(file) ? { name: file.name, content: NOT_KEPT } : NOT_KEPT);
  return { ...args, attachments: [args.attachments].flat().map(redact) };
}
