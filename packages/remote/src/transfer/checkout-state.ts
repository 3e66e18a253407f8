/** A checkout's state, as `git-scripts.ts` writes it. */
export interface CheckoutState {
  text: string;
  /** The objects that it names. */
  objects: string[];
  /** It has a submodule or a nested repository. */
  hasFolders: boolean;
}

export interface StateReport {
  state: CheckoutState;
  /** The text of the state that this side last sent or received. */
  lastSynced: string;
  /** Nobody has changed the checkout since then. */
  isUntouched: boolean;
}

/** Far more branches, tags and stashes than a child makes. */
const MAX_STATE_LINES = 10_000;

const ID = '([0-9a-f]{40}|[0-9a-f]{64})';
/** Git checks the rest of what makes a name valid. */
const REF = String.raw`refs/(?:heads|tags)/[!-~\x80-\uffff]+`;
const FOLDER = String.raw`(?:\\[0-3][0-7]{2})+`;
const FIRST_LINES = [`head (?:${ID}|${REF})`, `staged ${ID}`, `files ${ID}`].map((line) => new RegExp(`^${line}$`));
const LATER_LINE = new RegExp(`^(?:ref ${ID} ${REF}|stash ${ID}|folder ${ID} ${FOLDER})$`);

/** A machine's output is checked line by line, since it goes into our git commands. */
export function parseStateReport(output: Buffer): StateReport {
  const [text = '', lastSynced = '', untouched] = output
    .toString()
    .split('\0', 3)
    .map((part) => part.replace(/\n$/, ''));
  const lines = text.split('\n', MAX_STATE_LINES + 1);
  if (lines.length > MAX_STATE_LINES) throw new Error(`The checkout has more than ${MAX_STATE_LINES} refs.`);
  const objects = new Set<string>();
  for (let index = 0; index < Math.max(lines.length, FIRST_LINES.length); index++) {
    const line = lines[index] ?? '';
    const match = (FIRST_LINES[index] ?? LATER_LINE).exec(line);
    if (!match) throw new Error(`The checkout's state cannot be read: ${JSON.stringify(line.slice(0, 200))}`);
    const id = match[1] ?? match[2] ?? match[3];
    if (id) objects.add(id);
  }
  return {
    state: { text, objects: [...objects], hasFolders: text.includes('\nfolder ') },
    lastSynced,
    isUntouched: untouched !== undefined,
  };
}
