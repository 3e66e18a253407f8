import type { EditorTheme, MarkdownTheme, SelectListTheme } from '@earendil-works/pi-tui';
import { paint } from '../terminal/format.ts';

const painter = (style: Parameters<typeof paint>[0]) => (text: string) => paint(style, text);
const plain = (text: string) => text;

export const dim = painter('dim');
export const bold = painter('bold');
export const accent = painter('cyan');
export const attention = painter('yellow');
export const danger = painter('red');

const hasColour = accent('a') !== 'a';

export const markdownTheme: MarkdownTheme = {
  heading: painter(['bold', 'cyan']),
  link: accent,
  linkUrl: dim,
  code: hasColour ? accent : (text) => `\`${text}\``,
  codeBlock: plain,
  codeBlockBorder: dim,
  quote: plain,
  quoteBorder: dim,
  hr: dim,
  listBullet: dim,
  bold,
  italic: painter('italic'),
  // Struck text means the opposite of what it says, so without styles it keeps its marks.
  strikethrough: hasColour ? painter('strikethrough') : (text) => `~~${text}~~`,
  underline: painter('underline'),
};

export const listTheme: SelectListTheme = {
  selectedPrefix: accent,
  selectedText: accent,
  description: dim,
  scrollInfo: dim,
  noMatch: dim,
};

export const editorTheme: EditorTheme = { borderColor: dim, selectList: listTheme };
