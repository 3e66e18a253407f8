// A server that lacks the right parser for its model leaves thinking and tool calls in the reply's text.
import { type ReplyPart, SILENT_REPLY, textOf } from '@brood/shared';

const LEADING_THINKING =
  /^\s*(?:<think>(?:.*?<\/think>|(?! ).*)|\[THINK\].*?(?:\[\/THINK\]|$)|<\|channel\|>analysis<\|message\|>.*?(?:<\|end\|>|$))\s*/s;
/** Some chat templates write the opening tag themselves. */
const END_OF_THINKING = /^<\/think>\s*/m;
const FINAL_CHANNEL = /^(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>/;
const END_TOKEN = /(?<! )(?:<\|(?:im_end|eot_id|eom_id|return)\|>|<end_of_turn>)\s*$/;

/** What opens a tool call. */
const OPENERS = new RegExp(
  [
    // Hermes, Qwen, GLM, Granite, Gemma 4, Kimi, MiniMax, Seed, Nemotron and LFM
    /<\|?(?:\w{1,16}:)?tool_?calls?(?:_start|_begin|_section_begin)?\|?>/,
    // Qwen3-Coder, Llama, Claude and FunctionGemma
    /<function=|<function_calls?>|<invoke name=|<tool_use>|<\|python_tag\|>|<start_function_call>/,
    // Improvised by a model that was not trained on its template
    /<tool_call(?= \w{1,16}=)/,
    // DeepSeek
    /<[|｜](?:tool▁calls?▁begin[|｜]>|DSML[|｜])/,
    // Mistral and Phi
    /\[TOOL_CALLS\]|functools(?=\[)/,
    // gpt-oss
    /<\|(?:start\|>assistant|channel\|>\w{1,16}|start\|>assistant<\|channel\|>\w{1,16}) to=/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'gi',
);
/** What follows an opener in a call, and not in a sentence about one. */
const START_OF_CALL = /^\s*(?:[{[<"`]|[\w.:-]+(?:\s*[<>{[]|[(=]|$)|$)/;
const END_OF_CALL = /[>}\]]$/;
/** A call names its tool within so many characters of its opener. */
const NAME_WITHIN_CHARS = 200;

const JSON_CALL =
  /^\[?\s{0,20}\{\s*(?:"type": ?"function",\s*)?(?:"function": ?\{\s*)?"(?:name|tool)": ?"([\w.-]+)",\s*"(?:arguments|parameters|args|input)":/gm;
const PYTHON_CALL = /^\[?(?:print\()?(?:default_api\.)?([\w-]+)\((?:\w+=|\))/;
const GEMINI_CALL = /^```tool_(?:code|call)\n/m;
/** How templates wrap a tool's output. A model that writes this is playing the tool's part. */
const TOOL_OUTPUT = /^<(?:tool_response|tool_result|function_results)>(?! )/m;
const ONE_BLOCK = /^```(?:json|xml)?\n(.*)\n```$/s;

/** A continuation that begins with this much of the answer has started it again. */
const RESTART_CHARS = 100;

/** The text with blanks in place of its code blocks and spans, where markup is only quoted. */
function withoutCode(text: string): string {
  const blank = (code: string) => ' '.repeat(code.length);
  let fence: string | undefined;
  const lines = text.split('\n').map((line) => {
    const mark = /^\s*(`{3,}|~{3,})/.exec(line)?.[1];
    if (!fence && !mark) return line.replace(/`{1,2}[^`]+`{1,2}/g, blank);
    if (!fence) fence = mark;
    else if (mark?.startsWith(fence)) fence = undefined;
    return blank(line);
  });
  return lines.join('\n');
}

/** Leaves the spaces at the text's ends, since it may be part of a longer answer. */
export function withoutThinking(text: string): string {
  const rest = text.replace(LEADING_THINKING, '');
  const end = rest === text && text.includes('</think>') && END_OF_THINKING.exec(withoutCode(text));
  const said = end ? text.slice(end.index + '</think>'.length) : rest;
  return said.replace(FINAL_CHANNEL, '').replace(END_TOKEN, '');
}

/** The answer that `text` goes on from, with it. */
export function continued(unfinished: string | undefined, text: string): string {
  const rest = text.trim() === SILENT_REPLY ? '' : text;
  if (unfinished === undefined) return rest;
  return rest.trimStart().startsWith(unfinished.trim().slice(0, RESTART_CHARS)) ? rest : unfinished + rest;
}

/** What a reply says to people: nothing, if the model chose silence. */
export function spokenText(parts: ReplyPart[]): string {
  const text = withoutThinking(textOf(parts)).trim();
  return text === SILENT_REPLY ? '' : text;
}

/** Whether a trimmed text is an attempt to call a tool or to give its output, as opposed to an answer that may quote one. */
export function isCallInText(text: string, tools: ReadonlySet<string>): boolean {
  const namesTool = (part: string) => part.split(/[^\w-]+/).some((word) => tools.has(word));
  const block = ONE_BLOCK.exec(text)?.[1]?.trim();
  if (block && !block.includes('\n```'))
    return namesTool(block.slice(0, NAME_WITHIN_CHARS)) && isCallInText(block, tools);
  if (GEMINI_CALL.test(text) && text.endsWith('```')) return true;

  const endsInCall = END_OF_CALL.test(text);
  const prose = withoutCode(text);
  if (TOOL_OUTPUT.test(prose)) return true;
  for (const { 0: opener, index } of prose.matchAll(OPENERS)) {
    const call = text.slice(index + opener.length, index + opener.length + NAME_WITHIN_CHARS);
    if (!START_OF_CALL.test(call)) continue;
    const startsLine = index === 0 || text[index - 1] === '\n';
    // Any two of these make a call. One alone is common in an answer about tool calls.
    if (Number(startsLine) + Number(endsInCall) + Number(namesTool(call)) >= 2) return true;
  }
  const bare = [/\)\]?$/.test(text) ? PYTHON_CALL.exec(text) : null, ...(endsInCall ? prose.matchAll(JSON_CALL) : [])];
  return bare.some((match) => tools.has(match?.[1] ?? ''));
}
