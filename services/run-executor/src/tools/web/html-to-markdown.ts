import { once } from 'node:events';
import { createRequire } from 'node:module';
import { Worker } from 'node:worker_threads';
import { Semaphore, unlessAborted } from '@brood/shared';

/** Over twice what an ordinary page of the largest size needs. */
const MAX_HEAP_MB = 768;
/** Bounds the memory and cores that conversions take from turns. */
const workers = new Semaphore(2);

/** Source text, so that it runs from a checkout and from the bundle alike. */
const CONVERT = String.raw`
const { parentPort, workerData: { library, html, url } } = require('node:worker_threads');
const Turndown = require(library);
const text = (node) => node.textContent.replace(/\n$/, '');
const markdown = new Turndown({ headingStyle: 'atx', bulletListMarker: '-' })
  .addRule('title', { filter: 'title', replacement: (content) => 'Title: ' + content + '\n\n' })
  .addRule('link', {
    filter: 'a',
    replacement(content, node) {
      const href = node.getAttribute('href') ?? '#';
      const target = href.startsWith('#') ? undefined : URL.parse(href, url);
      return content.trim() && /^https?:$/.test(target?.protocol) ? '[' + content.trim() + '](' + target + ')' : content;
    },
  })
  .addRule('image', { filter: 'img', replacement: (_, node) => node.getAttribute('alt') ?? '' })
  .addRule('code', { filter: 'pre', replacement: (_, node) => '\n\n~~~\n' + text(node) + '\n~~~\n\n' })
  .addRule('row', {
    filter: 'tr',
    replacement: (content) => '\n|' + content.replace(/\s*\n\s*/g, ' ') + '\n',
  })
  .addRule('cell', { filter: ['td', 'th'], replacement: (content) => ' ' + content.trim() + ' |' })
  .addRule('clutter', {
    filter: ['script', 'style', 'noscript', 'template', 'svg', 'iframe', 'nav', 'select'],
    replacement: () => '',
  });
// A model reads it as it is, and backslashes would spoil names like snake_case.
markdown.escape = (content) => content;
parentPort.postMessage(markdown.turndown(html).replace(/\n\n +(?=\n\n)/g, '').trim());`;

/** In a thread of its own: a large page takes seconds, and one that is made to be slow must not stall other turns. */
export function htmlToMarkdown(html: string, url: string, signal: AbortSignal): Promise<string> {
  return unlessAborted(
    workers.run(() => convert(html, url, signal)),
    signal,
  );
}

async function convert(html: string, url: string, signal: AbortSignal): Promise<string> {
  signal.throwIfAborted();
  const library = createRequire(import.meta.url).resolve('turndown');
  const worker = new Worker(CONVERT, {
    eval: true,
    execArgv: [],
    workerData: { library, html, url },
    resourceLimits: { maxOldGenerationSizeMb: MAX_HEAP_MB },
  });
  try {
    return (await once(worker, 'message', { signal }))[0];
  } catch (cause) {
    signal.throwIfAborted();
    throw new Error('The page is too large, or too deeply nested, to be read.', { cause });
  } finally {
    await worker.on('error', () => {}).terminate();
  }
}
