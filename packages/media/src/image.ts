// Every image is decoded and encoded again, so that no provider is sent one that it cannot read.
import { messageOf } from '@brood/shared';

/** Anthropic's limit, in a request that has many images. */
const MAX_SIDE = 2000;
/** A 1920 x 1080 screenshot stays as it is. Providers scale down whatever is larger. */
const MAX_PIXELS = 2_100_000;
/** Some models refuse an image that is smaller than their patches. */
const MIN_SIDE = 32;
/** Well under every provider's limit for one image, so that several fit in a request. */
const MAX_BYTES = 1024 * 1024;
/** A small file can hold a huge image. This is more than a camera or a full-page screenshot gives. */
const MAX_SOURCE_PIXELS = 64_000_000;
const TIMEOUT_SECONDS = 20;
/** The last is reached only by noise. */
const JPEG_QUALITIES = [85, 60, 30];

/** Upright, in sRGB and without metadata. Of an animation, the first frame. */
export async function convertImage(source: Buffer) {
  const { default: sharp } = await import('sharp');
  sharp.cache(false);
  try {
    const image = sharp(source, { autoOrient: true, failOn: 'error', limitInputPixels: MAX_SOURCE_PIXELS });
    const { autoOrient: from, format } = await image.metadata();
    const scale = Math.min(
      1,
      MAX_SIDE / Math.max(from.width, from.height),
      (MAX_PIXELS / from.width / from.height) ** 0.5,
    );
    const [width = 1, height = 1] = [from.width, from.height].map((side) => Math.max(1, Math.round(side * scale)));
    const [right, bottom] = [width, height].map((side) => Math.max(0, MIN_SIDE - side));
    image.timeout({ seconds: TIMEOUT_SECONDS }).resize(width, height, { fit: 'fill' });
    image.extend({ right, bottom, background: 'white' });
    const size = {
      width: Math.max(width, MIN_SIDE),
      height: Math.max(height, MIN_SIDE),
      ...(scale < 1 && { scaledFrom: { width: from.width, height: from.height } }),
    };

    // Text in a screenshot stays sharpest as PNG.
    const png = format === 'jpeg' ? undefined : await image.clone().png().toBuffer();
    if (png && png.length <= MAX_BYTES) return { bytes: png, format: 'png' as const, ...size };
    for (const quality of JPEG_QUALITIES) {
      const bytes = await image.clone().flatten({ background: 'white' }).jpeg({ quality }).toBuffer();
      if (bytes.length <= MAX_BYTES) return { bytes, format: 'jpeg' as const, ...size };
    }
    throw new Error(`it does not compress to ${MAX_BYTES} bytes`);
  } catch (cause) {
    const reason = messageOf(cause).split('\n', 1)[0] ?? '';
    if (reason.includes('pixel limit')) throw new Error(`is an image of more than ${MAX_SOURCE_PIXELS} pixels`);
    throw new Error(`is an image that cannot be read (${reason})`, { cause });
  }
}
