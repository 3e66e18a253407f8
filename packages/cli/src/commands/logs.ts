import type { Media } from '@brood/shared';
import { type ClientFlags, connect } from '../connect.ts';
import { problemOf } from '../follow.ts';
import { history, type Message } from '../history.ts';
import { runIdOf, sessionKeyOf } from '../lookup.ts';
import { paint } from '../terminal/format.ts';
import { jsonText, oneLine, printable, printJson } from '../terminal/text.ts';

/** Enough to see what a tool was asked, and how its answer begins. */
const BRIEF = { chars: 400, lines: 6 };

type Flags = ClientFlags & { follow?: boolean; limit: number; full?: boolean };

export async function logs(target: string, flags: Flags): Promise<void> {
  const brood = await connect(flags);
  const print = (message: Message) => console.log(flags.json ? jsonText(message) : render(message, flags));
  if (!flags.follow) {
    const messages = await history(brood, await sessionKeyOf(brood, target), flags.limit);
    return flags.json ? printJson(messages) : messages.forEach(print);
  }

  process.stdout.on('error', () => process.exit()); // Its reader, such as `head`, has closed the pipe.
  const handle = await brood.attach(await runIdOf(brood, target));
  // Events only say when to read. Reading by position neither repeats nor skips a message, whatever the stream does.
  let last: number | undefined;
  for await (const { type, sessionKey } of handle.events()) {
    if (sessionKey !== handle.sessionKey || (type !== 'message' && type !== 'run')) continue;
    const messages = await history(brood, sessionKey, last === undefined ? flags.limit : Infinity, last);
    messages.forEach(print);
    last = messages.at(-1)?.position ?? last;
  }
  const problem = problemOf(await handle.wait());
  if (problem) throw new Error(problem);
}

const listed = (media: Media[] = []): string =>
  media.map(({ name, mediaType, bytes }) => `\n[${name}: ${mediaType}, ${bytes} bytes]`).join('');

function render(message: Message, { full }: Flags): string {
  const time = paint('dim', new Date(message.at).toTimeString().slice(0, 8));
  // Indented, so that no text can pass for a heading.
  const block = (heading: string, text: string) =>
    [
      `${time} ${heading}`,
      printable(text)
        .trimEnd()
        .replace(/^(?=.)/gm, '  '),
    ]
      .filter(Boolean)
      .join('\n');
  const brief = (text: string) => {
    const start = text.slice(0, BRIEF.chars).split('\n', BRIEF.lines).join('\n');
    return full || start.length >= text.trimEnd().length
      ? text
      : `${start}… (${text.length - start.length} more characters)`;
  };

  if (message.role === 'user') {
    return block(
      paint('bold', oneLine(message.from ? `${message.kind} from ${message.from}` : message.kind)),
      message.text + listed(message.media),
    );
  }
  if (message.role === 'assistant') {
    const calls = message.toolCalls.map((call) => `→ ${call.name} ${brief(call.arguments)}`);
    const heading = `${oneLine(message.model)}${message.cutShort ? ' (cut short)' : ''}`;
    return block(paint('cyan', heading), [message.text, ...calls].filter(Boolean).join('\n'));
  }
  const results = message.results.map(({ name, text, isError, media }) =>
    block(paint(isError ? 'red' : 'dim', `← ${oneLine(name)}${isError ? ' failed' : ''}`), brief(text) + listed(media)),
  );
  return results.join('\n');
}
