import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { prepareMedia } from './index.ts';
import { pdf, picture, png } from './testing/samples.ts';

const noise = () => sharp(randomBytes(900 * 900 * 3), { raw: { width: 900, height: 900, channels: 3 } });

test.for([
  ['a GIF', () => picture().gif(), 'png', 64, 48],
  ['a WebP', () => picture().webp(), 'png', 64, 48],
  [
    'a CMYK photograph on its side',
    () => picture().withMetadata({ orientation: 6 }).toColourspace('cmyk').jpeg(),
    'jpeg',
    48,
    64,
  ],
  ['a full-page screenshot', () => picture(400, 9000).png(), 'png', 89, 2000],
  ['one pixel', () => picture(1, 1).png(), 'png', 32, 32],
  ['a PNG of megabytes', () => noise().png(), 'jpeg', 900, 900],
])('%s becomes an image that every provider takes', async ([, source, format, width, height]) => {
  const { media, bytes } = await prepareMedia(await source().toBuffer(), 'name.txt');
  expect(media).toMatchObject({ name: 'name.txt', mediaType: `image/${format}`, bytes: bytes.length, width, height });
  expect(await sharp(bytes).metadata()).toMatchObject({ format, width, height, space: 'srgb' });
  expect(bytes.length).toBeLessThan(1024 * 1024);
});

test("a PDF keeps its bytes, and gives its pages' text", async () => {
  const source = pdf('First', '', 'Third');
  expect(await prepareMedia(source, 'a.pdf')).toMatchObject({
    media: { mediaType: 'application/pdf', pages: 3 },
    bytes: source,
    text: '[Page 1]\nFirst\n[Page 2]\n\n[Page 3]\nThird\n',
  });
});

async function claimingToBeHuge() {
  const bytes = await png();
  for (const at of [16, 20]) bytes.writeUInt32BE(50_000, at);
  bytes.writeUInt32BE(crc32(bytes.subarray(12, 29)), 29);
  return bytes;
}

test.for([
  ['an image that is cut short', async () => (await png(500, 500)).subarray(0, 200), 'image that cannot be read'],
  ['a huge image in a small file', claimingToBeHuge, 'more than 64000000 pixels'],
  ['a damaged PDF', () => Buffer.from('%PDF-1.7\nnothing'), 'PDF that cannot be read'],
  ['an SVG', () => Buffer.from('<svg xmlns="http://www.w3.org/2000/svg"/>'), 'is not a PNG'],
])('%s is refused', async ([, source, reason]) => {
  await expect(prepareMedia(await source(), 'a')).rejects.toThrow(reason);
});
