/** Room for the default backlog's worth of tasks, and well within what one string can hold. */
const MAX_MIB = 128;

const REASONS: Record<string, string> = {
  ENOENT: 'no such file',
  ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8; save it as UTF-8',
};

/** The text of a file that a user wrote, without its byte order mark. An error is worded to follow the file's name. */
export async function readText(chunks: AsyncIterable<Buffer>): Promise<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let [text, bytes] = ['', 0];
  try {
    for await (const chunk of chunks) {
      bytes += chunk.length;
      if (bytes > MAX_MIB * 2 ** 20) throw new Error(`it is over ${MAX_MIB} MiB`);
      text += decoder.decode(chunk, { stream: true });
    }
    return text + decoder.decode();
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    throw new Error(REASONS[code] ?? message);
  }
}
