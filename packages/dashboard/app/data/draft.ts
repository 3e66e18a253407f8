import { LIMITS } from '@brood/shared/limits';
import { effect, signal } from '@preact/signals';
import { token } from './api.ts';

const KEY_PREFIX = 'brood.draft ';

export const ATTACHABLE_TYPES = ['image/png', 'image/jpeg', 'image/gif', 'image/webp', 'application/pdf'];

export interface OutgoingMessage {
  message: string;
  attachments?: { name: string; content: string }[];
}

function base64Of(file: File): Promise<string> {
  const reader = new FileReader();
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(String(reader.result).replace(/^[^,]*,/, ''));
    reader.onerror = () => reject(new Error(`${file.name} could not be read. Remove it, and attach it again.`));
    reader.readAsDataURL(file);
  });
}

/** Why Brood would refuse these files, as far as that can be told without reading them. */
function problemWith(files: File[]): string | undefined {
  const { messageAttachments: maxCount, messageAttachmentsBytes: maxBytes } = LIMITS;
  const other = files.find(({ type }) => type && !ATTACHABLE_TYPES.includes(type));
  if (other) return `${other.name} is not a PNG, JPEG, GIF, WebP or PDF file.`;
  if (files.length > maxCount) return `A message takes at most ${maxCount} files.`;
  const bytes = files.reduce((sum, { size }) => sum + size, 0);
  return bytes > maxBytes ? `A message's files may have at most ${maxBytes / 2 ** 20} MiB together.` : undefined;
}

/** A message that has not been sent yet. Its text outlasts a reload of the tab, and its files a visit to another page. */
export class Draft {
  readonly text = signal('');
  readonly files = signal<File[]>([]);
  /** Its box takes the focus when it next appears. */
  wantsFocus = false;
  readonly #key: string;

  constructor(name: string) {
    this.#key = KEY_PREFIX + name;
    this.text.value = sessionStorage.getItem(this.#key) ?? '';
  }

  setText(text: string): void {
    this.text.value = text;
    sessionStorage.removeItem(this.#key);
    try {
      if (text) sessionStorage.setItem(this.#key, text);
    } catch {
      // It is over the browser's quota, and can still be sent.
    }
  }

  /** Adds all of these files, or none and says why. */
  attach(added: File[]): string | undefined {
    const files = [...this.files.value, ...added];
    const problem = problemWith(files);
    if (!problem) this.files.value = files;
    return problem;
  }

  detach(...removed: File[]): void {
    this.files.value = this.files.value.filter((file) => !removed.includes(file));
  }

  /** Hands what has been typed since the last send, and the focus, to the box that takes this one's place. */
  continueIn(next: Draft): void {
    next.setText(this.text.value);
    next.wantsFocus = true;
    this.setText('');
  }

  /** Sends what it holds, and then keeps only what was added meanwhile. */
  async send<T>(deliver: (body: OutgoingMessage) => Promise<T>): Promise<T> {
    const [text, files] = [this.text.value, this.files.value];
    const attachments = await Promise.all(
      files.map(async (file) => ({ name: file.name, content: await base64Of(file) })),
    );
    const answer = await deliver({ message: text.trim(), attachments: files.length > 0 ? attachments : undefined });
    if (this.text.value.startsWith(text)) this.setText(this.text.value.slice(text.length));
    this.detach(...files);
    return answer;
  }
}

const drafts = new Map<string, Draft>();

/** `name` is a session's key, or any other name for a box. */
export function draftOf(name: string): Draft {
  const draft = drafts.get(name) ?? new Draft(name);
  drafts.set(name, draft);
  return draft;
}

// Whoever signs in next must not find them.
let owner = token.peek();
effect(() => {
  if (token.value !== null && token.value === owner) return;
  owner = token.value;
  drafts.clear();
  for (const key of Object.keys(sessionStorage)) if (key.startsWith(KEY_PREFIX)) sessionStorage.removeItem(key);
});
