// The simple commands in shell text, at any depth, with their quoting removed.
import { type Command, forEachChild, parse, type SyntaxNode, type Word, type WordPart } from 'unbash';

/** A word as its program gets it. In one that `varies`, `*` stands for what only the running shell knows. */
export interface ShellWord {
  text: string;
  varies?: true;
}

export interface SimpleCommand {
  /** The program and its arguments. */
  words: ShellWord[];
  /** What else it is given: its variables, and the text on its standard input. */
  inputs: string[];
}

export interface ShellScript {
  commands: SimpleCommand[];
  writesFiles: boolean;
}

export const ANY_WORDS: ShellWord = { text: '*', varies: true };

/** What `$(cat <<'EOF' … EOF)` prints, which is how models write a commit's message. */
function hereDocumentIn(part: WordPart): ShellWord | undefined {
  const [statement, another] = (part.type === 'CommandExpansion' && part.script?.commands) || [];
  const command = statement?.command;
  if (another || command?.type !== 'Command' || command.name?.text !== 'cat') return undefined;
  const [input, more] = [...command.prefix, ...command.suffix];
  if (more || input?.type !== 'HereDoc' || input.operator !== '<<' || !input.delimiter?.quoted) return undefined;
  return { text: input.body.text.trimEnd() };
}

/** Undefined for a part that can become several words. */
function partOf(part: WordPart): ShellWord | undefined {
  switch (part.type) {
    case 'Literal':
    case 'SingleQuoted':
      return { text: part.value };
    case 'AnsiCQuoted':
      // The shell ends the text at a NUL.
      return { text: part.value.replace(/\0.*/s, '') };
    case 'Glob':
      return ANY_WORDS;
    case 'DoubleQuoted':
    case 'LocaleString':
      return joined(part.parts.map(quotedPartOf));
    default:
      return undefined;
  }
}

function quotedPartOf(part: WordPart): ShellWord | undefined {
  if (part.type === 'Literal') return { text: part.value };
  return hereDocumentIn(part) ?? (part.text.includes('@') ? undefined : ANY_WORDS);
}

function joined(parts: (ShellWord | undefined)[]): ShellWord {
  if (parts.includes(undefined)) return ANY_WORDS;
  return { text: parts.map((part) => part?.text).join(''), varies: parts.some((part) => part?.varies) || undefined };
}

function wordOf({ parts, value }: Word): ShellWord {
  // It stands for a variable, such as HOME, that the script can set.
  if (/^~[^/]*$/.test(value)) return ANY_WORDS;
  const word = parts ? joined(parts.map(partOf)) : { text: value };
  // `find` and `xargs` put a name in place of these braces.
  return word.text.includes('{}') ? { text: word.text.replaceAll('{}', '*'), varies: true } : word;
}

function commandOf({ name, prefix, suffix }: Command): SimpleCommand {
  const command: SimpleCommand = { words: name ? [wordOf(name)] : [], inputs: [] };
  for (const item of [...prefix, ...suffix]) {
    if (item.type === 'Word') command.words.push(wordOf(item));
    else if (item.type === 'Assignment') command.inputs.push(item.value.type === 'Word' ? item.value.value : item.text);
    else if (item.type === 'HereDoc') command.inputs.push(item.body.text);
    else if (item.type === 'HereString') command.inputs.push(item.target?.value ?? '');
  }
  return command;
}

/** Undefined if the text does not parse, or runs commands that are not in it. */
export function readScript(text: string): ShellScript | undefined {
  const script: ShellScript = { commands: [], writesFiles: false };
  let isReadable = true;
  const visit = (node: SyntaxNode): void => {
    if (node.type === 'Command') script.commands.push(commandOf(node));
    else if (node.type === 'Script' && node.errors?.length) isReadable = false;
    else if (node.type === 'Function' && node.name.value === 'cat') isReadable = false;
    // Prompt expansion runs the substitutions in a variable's value.
    else if (node.type === 'Transform' && node.operand.value === 'P') isReadable = false;
    else if ('script' in node && !node.script) isReadable = false;
    else if (node.type === 'Redirect' && node.operator !== '<' && !/^(\d|\/dev\/null)$/.test(node.target?.value ?? ''))
      script.writesFiles = true;
    forEachChild(node, visit);
  };
  visit(parse(text));
  return isReadable ? script : undefined;
}
