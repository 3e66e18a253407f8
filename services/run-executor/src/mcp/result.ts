import { MAX_OUTPUT_CHARS } from '@brood/machines';
import { cut } from '@brood/shared';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';

/** What the model reads of a result. It is cut after `redact`, so that no secret is halved. */
export function textOf({ content, structuredContent }: CallToolResult, redact: (text: string) => string): string {
  const parts = content.map(describe);
  // A server is meant to repeat structured content as text, but need not.
  if (structuredContent !== undefined && !content.some(({ type }) => type === 'text'))
    parts.push(JSON.stringify(structuredContent));
  const text = redact(parts.join('\n')).toWellFormed() || '(no output)';
  const kept = cut(text, MAX_OUTPUT_CHARS);
  return kept === text ? text : `${kept}\n[${text.length - kept.length} characters cut. Ask for less at a time.]`;
}

function describe(block: ContentBlock): string {
  const binary = (what: string, type: string | undefined, base64: string) =>
    `[${what} not shown: ${type ?? 'binary'}, ${Buffer.byteLength(base64, 'base64')} bytes]`;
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
