// Images and PDFs. Records and transcripts hold these references, and the bytes are stored beside them.

interface Size {
  width: number;
  height: number;
}

export type Media = {
  /** The hash of its bytes, with its format as an extension. */
  id: string;
  name: string;
  bytes: number;
} & (
  | ({ mediaType: 'image/png' | 'image/jpeg'; scaledFrom?: Size } & Size)
  | { mediaType: 'application/pdf'; pages: number; textBytes: number }
);

/** What is stored for a reference: its bytes, and a PDF's text. */
export interface MediaFile {
  media: Media;
  bytes: Buffer;
  text?: string;
}

export const MEDIA_ID = /^[0-9a-f]{64}\.(png|jpeg|pdf)$/;

/** For people and for models. */
export function describeMedia(media: Media): string {
  const name = JSON.stringify(media.name);
  if ('pages' in media) return `PDF ${name}, ${media.pages} page(s)`;
  const { width, height, scaledFrom: from } = media;
  return `Image ${name}, ${width}x${height}${from ? `, scaled down from ${from.width}x${from.height}` : ''}`;
}
