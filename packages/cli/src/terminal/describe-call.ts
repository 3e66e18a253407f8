import { exactly } from '@brood/shared/invisible';
import { oneLine } from './text.ts';

/** More than a row shows. */
const CALL_CHARS = 300;
/** The arguments that say most about a call, best first. */
const SUMMARY_ARGUMENTS = ['label', 'taskName', 'task', 'question', 'pattern', 'path', 'url', 'action', 'message'];

export interface CallView {
  name: string;
  arguments: string;
}

/** The fields of a call's arguments, or of its result, that are text. Neither is always JSON. */
export function textFields(json: string): Record<string, string | undefined> {
  try {
    const entries = Object.entries<unknown>(JSON.parse(json));
    return Object.fromEntries(entries.filter((entry): entry is [string, string] => typeof entry[1] === 'string'));
  } catch {
    return {};
  }
}

/** A tool call in one printable line, such as `$ npm test` or `edit src/cart.ts`. */
export function describeCall(call: CallView): string {
  const args = textFields(call.arguments);
  const subject = SUMMARY_ARGUMENTS.map((name) => args[name]).find(Boolean) ?? '';
  const text =
    call.name === 'exec' && args.command
      ? `$ ${exactly(args.command.slice(0, CALL_CHARS))}`
      : `${call.name} ${subject}`;
  return oneLine(text.slice(0, CALL_CHARS));
}
