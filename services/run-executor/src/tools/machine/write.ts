import { MAX_OUTPUT_CHARS } from '@brood/machines';
import { REDACTED } from '@brood/shared';
import { z } from 'zod';
import type { MachineTool } from '../tool.ts';
import { replaceText } from './replace-text.ts';
import { firstUnknownLine, noteSeen, seenText } from './seen-text.ts';
import { asShown, decodeFile, encodeFile, withoutBom } from './text-encoding.ts';

const parameters = z.strictObject({ path: z.string(), content: z.string() });

const TO_DISCARD = 'To discard the whole file, write empty content first';

export const writeTool: MachineTool<z.infer<typeof parameters>> = {
  name: 'write',
  description: 'Create or overwrite a file, making its parent folders. A file keeps its encoding and line endings.',
  parameters,
  effects: 'files',
  async run({ path, content }, { machine, signal }) {
    signal.throwIfAborted();
    let bytes: Buffer = Buffer.from(content);
    if (content === '') await machine.writeFile(path, bytes);
    else {
      const change = (old: Buffer) => {
        if (old.length > 0) bytes = overwrite(old, content, seenText(machine, path));
        return bytes;
      };
      await machine.updateFile(path, change, { create: true });
    }
    noteSeen(machine, path, withoutBom(content));
    return `Wrote ${bytes.length} bytes to ${path}.`;
  },
};

function overwrite(old: Buffer, content: string, seen: string[] | undefined): Buffer {
  const file = decodeFile(old);
  if (file.text.includes('\0')) throw new Error(`not a text file. ${TO_DISCARD}`);
  const shown = asShown(file.text);
  const text = withoutBom(content);
  // The model may have read the file in an earlier turn, or through a tool that hides secrets.
  const presumed = text.includes(REDACTED) ? '' : shown.slice(0, MAX_OUTPUT_CHARS);
  const line = firstUnknownLine(shown, [text, ...(seen ?? [presumed])]);
  if (line) {
    throw new Error(
      `this would lose line ${line}, which you have not read as it is now. Read it, or use edit. ${TO_DISCARD}`,
    );
  }
  const hasBom = file.hasBom || text !== content;
  return encodeFile({ ...replaceText(file, [{ start: 0, end: shown.length, text }]), hasBom });
}
