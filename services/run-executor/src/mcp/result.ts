import { MAX_OUTPUT_CHARS } from '@brood/machines';
import { mediaKindOf, prepareMedia } from '@brood/media';
import { cut, LIMITS, type MediaFile, messageOf } from '@brood/shared';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';

/** What the model reads of a result. It is cut after `redact`, so that no secret is halved. */
export async function outputOf({ content, structuredContent }: CallToolResult, redact: (text: string) => string) {
  const files: MediaFile[] = [];
  const attach = async (what: string, type: string | undefined, base64: string) => {
    const bytes = Buffer.from(base64, 'base64');
    const notShown = `${what} not shown: ${type ?? 'binary'}, ${bytes.length} bytes`;
    if (!mediaKindOf(bytes) || files.length === LIMITS.messageAttachments) return `[${notShown}]`;
    try {
      const file = await prepareMedia(bytes, redact(`${what} ${files.length + 1}`));
      files.push(file);
      return `[${file.media.name}]`;
    } catch (error) {
      return `[${notShown}. It ${messageOf(error)}]`;
    }
  };
  const parts: string[] = [];
  for (const block of content) parts.push(await describe(block, attach));
  // A server is meant to repeat structured content as text, but need not.
  if (structuredContent !== undefined && !content.some(({ type }) => type === 'text'))
    parts.push(JSON.stringify(structuredContent));
  const text = redact(parts.join('\n')).toWellFormed() || '(no output)';
  const kept = cut(text, MAX_OUTPUT_CHARS);
  const note = kept === text ? '' : `\n[${text.length - kept.length} characters cut. Ask for less at a time.]`;
  return { text: kept + note, ...(files.length > 0 && { files }) };
}

function describe(
  block: ContentBlock,
  binary: (what: string, type: string | undefined, base64: string) => Promise<string>,
): string | Promise<string> {
  switch (block.type) {
    case 'text':
      return block.text;
    case 'image':
    case 'audio':
      return binary(block.type, block.mimeType, block.data);
    case 'resource_link':
      return `[link to ${block.name}: ${block.uri}]`;
    case 'resource': {
      const { resource } = block;
      const what = `resource ${resource.uri}`;
      return 'text' in resource ? `[${what}]\n${resource.text}` : binary(what, resource.mimeType, resource.blob);
    }
  }
}
