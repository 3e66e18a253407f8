import { type ClientFlags, connect } from '../connect.ts';
import { sessionKeyOf } from '../lookup.ts';
import { shortId } from '../terminal/format.ts';
import { printTable } from '../terminal/table.ts';
import { oneLine, printJson } from '../terminal/text.ts';

export async function pending(target: string, flags: ClientFlags): Promise<void> {
  const brood = await connect(flags);
  const messages = await brood.pending(await sessionKeyOf(brood, target));
  if (flags.json) return printJson(messages);
  if (messages.length === 0) return console.error('No message is pending.');
  const rows = messages.map(({ messageId, mode, from, principal, text }) => [
    process.stdout.isTTY ? shortId(messageId) : messageId,
    mode,
    oneLine(from ?? principal),
    oneLine(text),
  ]);
  printTable(['MESSAGE', 'MODE', 'FROM', 'TEXT'], rows);
}

export async function withdraw(target: string, prefix: string, flags: ClientFlags): Promise<void> {
  const brood = await connect(flags);
  const sessionKey = await sessionKeyOf(brood, target);
  const [message, other] = (await brood.pending(sessionKey)).filter(({ messageId }) => messageId.startsWith(prefix));
  if (!message || !prefix) throw new Error(`no pending message's id starts with "${prefix}": see \`brood pending\``);
  if (other) throw new Error(`more than one pending message's id starts with "${prefix}"`);
  const receipt = await brood.withdraw(sessionKey, message.messageId);
  if (flags.json) return printJson(receipt);
  console.log(`Withdrew the message ${shortId(message.messageId)}.`);
}
