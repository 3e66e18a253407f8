// Replies recorded from live providers. The recordings are not ours, so they lie outside the repository.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { vendorOf } from '@brood/shared';

const folder = process.env.BROOD_RECORDED_STREAMS;
const lines = folder ? readFileSync(join(folder, 'streams.jsonl'), 'utf8').trim().split('\n') : [];
export const recordings = lines.map((line) => JSON.parse(line));

export const vendorAt = ({ api, host }) => vendorOf({ id: 'test', api, baseUrl: `https://${host}` }) ?? 'test';
