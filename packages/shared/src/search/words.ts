// What counts as a word. Live runs and both databases are searched by these rules alone, so they give the same answers.

/** A long book has a fifth as many. It bounds the time that one run takes to be indexed. */
const MAX_WORDS_PER_TEXT = 100_000;

const LETTER = String.raw`[\p{L}\p{N}\p{M}]`;
/** These scripts put no space between words, or in Korean between a word and its particles. */
const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Hangul}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]`;
const TOKEN = new RegExp(
  String.raw`[${LETTER}--${UNSPACED}]{1,200}|([${LETTER}&&${UNSPACED}]{1,10000})|\p{Extended_Pictographic}`,
  'gv',
);
const NOT_ASCII = /[^\0-\x7f]/;
const ASCII_TOKEN = /[a-z0-9]{1,200}/gi;
const ACCENT_OR_INVISIBLE = /(?<=[\p{sc=Latin}\p{sc=Greek}])\p{M}{1,8}|\p{Default_Ignorable_Code_Point}/gu;

/** Without case, width, or the accents of Latin and Greek letters. */
export function fold(text: string): string {
  if (!NOT_ASCII.test(text)) return text.toLowerCase();
  const plain = text.normalize('NFKD').replace(ACCENT_OR_INVISIBLE, '');
  return plain.toUpperCase().toLowerCase().replaceAll('ς', 'σ').normalize('NFC');
}

const pairsOf = (chars: string[]): string[] => chars.slice(1).map((char, at) => chars[at] + char);

/** The different words of a folded text. Where there are no spaces, each character is one, and so is each pair. */
export function wordsOf(folded: string): Set<string> {
  if (folded.length <= MAX_WORDS_PER_TEXT && !NOT_ASCII.test(folded)) return new Set(folded.match(ASCII_TOKEN));
  const words = new Set<string>();
  for (const [token, unspaced] of folded.matchAll(TOKEN)) {
    if (unspaced) for (const word of [...unspaced, ...pairsOf([...unspaced])]) words.add(word);
    else words.add(token);
    if (words.size >= MAX_WORDS_PER_TEXT) break;
  }
  return words;
}

export interface WordQuery {
  words: string[];
  /** Stretches without spaces that must appear whole. That all their pairs appear does not show it. */
  phrases: string[];
}

export function parseWordQuery(text: string): WordQuery {
  const [words, phrases] = [new Set<string>(), new Set<string>()];
  for (const [token, unspaced = ''] of fold(text).matchAll(TOKEN)) {
    const pairs = pairsOf([...unspaced]);
    for (const word of pairs.length > 0 ? pairs : [token]) words.add(word);
    if (pairs.length > 1) phrases.add(token);
  }
  return { words: [...words], phrases: [...phrases] };
}

/** Whether each word is in one of the texts. A query with no word finds nothing. */
export function hasWords(texts: string[], { words, phrases }: WordQuery): boolean {
  const folded = texts.map(fold);
  // Far quicker than splitting into words, and it rules out most texts.
  if (![...words, ...phrases].every((part) => folded.some((text) => text.includes(part)))) return false;
  const found = folded.map(wordsOf);
  return words.length > 0 && words.every((word) => found.some((set) => set.has(word)));
}
