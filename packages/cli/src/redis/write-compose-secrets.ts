// Run by compose before Redis starts: generates the passwords once, and writes what each container reads.
import { join } from 'node:path';
import { writeFileAtomically } from '@brood/service/data-folder';
import { readOrCreatePasswords, redisSettings, redisUrl } from './settings.ts';

const [dir, addressInside, addressOutside] = process.argv.slice(2);
if (!dir || !addressInside || !addressOutside) throw new Error('usage: DIR ADDRESS_FOR_BROOD ADDRESS_FOR_PRODUCERS');

const passwords = await readOrCreatePasswords(dir);
await writeFileAtomically(join(dir, 'redis.conf'), redisSettings(passwords));
await writeFileAtomically(join(dir, 'url'), redisUrl('default', passwords, addressInside));
await writeFileAtomically(join(dir, 'producer-url'), redisUrl('producer', passwords, addressOutside));
