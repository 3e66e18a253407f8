// Reads a PDF from standard input, and prints each page's text as JSON.
import { buffer } from 'node:stream/consumers';
import { extractText, getDocumentProxy } from 'unpdf';

async function answer() {
  try {
    const document = await getDocumentProxy(new Uint8Array(await buffer(process.stdin)), { verbosity: 0 });
    return { pages: (await extractText(document)).text };
  } catch (error) {
    return { error: error.name === 'PasswordException' ? 'it needs a password' : error.message.slice(0, 200) };
  }
}

process.stdout.write(`\n${JSON.stringify(await answer())}`);
