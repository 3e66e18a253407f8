import { expect, test } from 'vitest';
import { isCallInText, withoutThinking } from './reply-text.ts';

const TOOLS = new Set(['read', 'ls']);
const CALL = '{"name": "read", "arguments": {"path": "a.txt"}}';
const HERMES = `<tool_call>${CALL}</tool_call>`;

test.each([
  HERMES,
  `Let me look. ${HERMES}`,
  `I will read it.\n<tool_call>\n${CALL}\n</tool_call>\nThen I will answer.`,
  '<tool_call>{"name": "no_such_tool", "arguments": {}}</tool_call>',
  '<tool_call>{"name": "read", "arguments": {"path": "a',
  '<tool_call>',
  '<tool_call name="read file" arguments={"path": "a.txt"}></tool_call>',
  '<tool_response>\nWrote 7 bytes to a.txt.\n</tool_response>',
  'I read it.\n<function_results>alpha</function_results>\nIt says alpha.',
  `${CALL}\n</tool_call>`,
  '<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>a.txt</arg_value>\n</tool_call>',
  '<function=read>\n<parameter=path>\na.txt\n</parameter>\n</function>',
  '<function_calls>\n<invoke name="read">\n<parameter name="path">a.txt</parameter>\n</invoke>\n</function_calls>',
  '<minimax:tool_call>\n<invoke name="ls"></invoke>\n</minimax:tool_call>',
  '<|python_tag|>{"name": "read", "parameters": {"path": "a.txt"}}',
  `[TOOL_CALLS][${CALL}]`,
  '[TOOL_CALLS]read[ARGS]{"path": "a.txt"}',
  '<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read<｜tool▁sep｜>{}<｜tool▁call▁end｜><｜tool▁calls▁end｜>',
  '<｜DSML｜function_calls>\n<｜DSML｜invoke name="ls">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
  '<|tool_calls_section_begin|><|tool_call_begin|>functions.ls:0<|tool_call_argument_begin|>{}<|tool_call_end|>',
  '<|tool_call>call:read{path:<|"|>a.txt<|"|>}<tool_call|>',
  '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path":"a.txt"}',
  `functools[${CALL}]`,
  CALL,
  `Reading it now.\n${CALL}`,
  `\`\`\`json\n${CALL}\n\`\`\``,
  '[read(path="a.txt")]',
  'I will look.\n```tool_code\nprint(default_api.read(path="a.txt"))\n```',
])('%j is a call', (text) => expect(isCallInText(text, TOOLS)).toBe(true));

test.each([
  `Qwen writes \`${HERMES}\``,
  `Qwen writes ${HERMES} when it calls a tool.`,
  `Qwen writes ${HERMES} (see its template)`,
  `The format is:\n\`\`\`xml\n${HERMES}\n\`\`\``,
  `The format is:\n\n    ${HERMES}\n\nThe server parses it.`,
  `The log has:\n> ${HERMES}\nSo the parser is off.`,
  `For example:\n\`\`\`json\n${CALL}\n\`\`\``,
  'For example:\n<tool_call>{"name": "get_weather", "arguments": {}}</tool_call>\nThat is all.',
  '<tool_call> is the tag that Qwen uses to read a file (see its template)',
  '<tool_response> tags hold the output of a tool.',
  'Its output comes as:\n```\n<tool_response>\nalpha\n</tool_response>\n```',
  '{"name": "Ann", "arguments": ["a", "b"]}',
  '```python\nread(path="a.txt")\n```',
  'read(2) is a system call (see its manual)',
])('%j is an answer', (text) => expect(isCallInText(text, TOOLS)).toBe(false));

test.each([
  ['<think>\nHm.\n</think>\n\nFour', 'Four'],
  ['<think>\nHm, and', ''],
  ['Hm.\n</think>Four', 'Four'],
  ['[THINK]Hm.[/THINK]Four', 'Four'],
  ['<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>Four<|return|>', 'Four'],
  ['Four<|im_end|>', 'Four'],
  ['Its last token is <|im_end|>'],
  ['<think> tags hold reasoning.'],
  ['It ends with:\n```\n</think>\n```'],
])('%j without its thinking', (text, said = text) => expect(withoutThinking(text)).toBe(said));
