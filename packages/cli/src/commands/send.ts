import type { SendReceipt } from '@brood/client';
import { type ClientFlags, connect } from '../connect.ts';
import { follow, report } from '../follow.ts';
import { interruptSignal } from '../interrupt-signal.ts';
import { sessionKeyOf, sessionPath } from '../lookup.ts';
import { readAttachments } from '../read-attachments.ts';
import { messageFrom } from '../read-input.ts';
import { shortId } from '../terminal/format.ts';
import { printJson } from '../terminal/text.ts';

const WHAT_HAPPENED = {
  started: 'Started a new run',
  queued: 'Queued a new run',
  steered: 'Steered run',
  resumed: 'Resumed run',
  collected: 'Added to the queued run',
  interrupted: 'Interrupted; the message is for run',
} satisfies Record<SendReceipt['targetDisposition'], string>;

export async function send(
  target: string,
  argument: string,
  flags: ClientFlags & { attach?: string[]; mode?: string; priority?: number; wait?: boolean },
) {
  const attachments = await readAttachments(flags.attach);
  const body = { message: await messageFrom(argument), attachments, queueMode: flags.mode, priority: flags.priority };
  const brood = await connect(flags);
  const path = `${sessionPath(await sessionKeyOf(brood, target))}/messages` as const;
  const receipt = await brood.request<SendReceipt>('POST', path, { body });
  if (flags.wait)
    return report(await follow(brood, await brood.attach(receipt.runId), interruptSignal(), { flags }), flags);
  if (flags.json) return printJson(receipt);
  console.log(`${WHAT_HAPPENED[receipt.targetDisposition]} ${shortId(receipt.runId)}.`);
}
