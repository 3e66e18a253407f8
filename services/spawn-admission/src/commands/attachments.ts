// The images and PDFs that come with a message or a spawn. They are checked here, so that their sender hears of a bad one.
import { mediaKindOf, prepareMedia } from '@brood/media';
import { invalid, type MediaFile, type MessageAttachment, messageOf, refuse, type SpawnArgs } from '@brood/shared';

/** Each must be an image or a PDF. */
export function prepareAttachments(attachments: MessageAttachment[]): Promise<MediaFile[]> {
  return Promise.all(
    attachments.map(({ name, content }) =>
      prepareMedia(Buffer.from(content, 'base64'), name).catch((error) =>
        refuse(invalid('invalid_attachments', `attachments: ${JSON.stringify(name)} ${messageOf(error)}.`)),
      ),
    ),
  );
}

/** The child gets every attachment as a file, so one that cannot be shown is no reason to refuse: `read` tells it why. */
export async function mediaAmong({ attachments = [], runtime }: SpawnArgs): Promise<MediaFile[]> {
  const files: MediaFile[] = [];
  for (const { name, content, encoding = 'utf8' } of runtime === 'acp' ? [] : attachments) {
    const bytes = Buffer.from(content, encoding);
    const file = mediaKindOf(bytes) && (await prepareMedia(bytes, name).catch(() => undefined));
    if (file) files.push(file);
  }
  return files;
}
