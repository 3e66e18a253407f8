// What the real providers refuse. A rule gives the refusal's message for a request that breaks it.
// Sources: `owner/repo#N` is a GitHub thread that quotes the refusal, `cassette` one of pydantic-ai's recordings
// (commit 4fda38988), `@ai-sdk/…` a file of that package, and models.dev its table of models.
import { signatureAfter } from './formats.ts';

const rule = (source, message, isBrokenBy) => ({ source, message, isBrokenBy });

const repliesIn = ({ messages }) => messages.filter(({ role }) => role === 'assistant');
const callsIn = (body) => repliesIn(body).flatMap(({ tool_calls = [] }) => tool_calls);
const replaysReasoningContent = (body) => repliesIn(body).some((reply) => 'reasoning_content' in reply);

export const outputLimit = (most) =>
  rule('models.dev', `The output limit is above ${most}`, (body) => {
    const { max_tokens, max_completion_tokens, max_output_tokens, generationConfig, inferenceConfig } = body;
    const others = [generationConfig?.maxOutputTokens, inferenceConfig?.maxTokens];
    return [max_tokens, max_completion_tokens, max_output_tokens, ...others].some((limit) => limit > most);
  });

const toolLimit = rule(
  'zed-industries/zed#42393',
  "Invalid 'tools': array too long. Expected an array with maximum length 128",
  ({ tools = [] }) => tools.length > 128,
);

/** Every API sends a file as base64, in a string of its own or in a data URL. These are how PNG, JPEG and PDF begin. */
export const filesIn = (value) =>
  JSON.stringify(value).match(/(?<="|base64,)(iVBORw0KGgo|\/9j\/|JVBERi)[\w+/=]*/g) ?? [];
const isPdf = (base64) => base64.startsWith('JVBERi');

export const fileLimit = (most, source) =>
  rule(source, `There are more than ${most} images and documents`, (body) => filesIn(body).length > most);

export const noInlinePdfs = (source) =>
  rule(source, 'Only images can be sent inline', (body) => filesIn(body).some(isPdf));

const filesOnlyFromUser = rule(
  'OpenHands/OpenHands#7700',
  "Image URLs are only allowed for messages with role 'user'",
  ({ messages }) => filesIn(messages.filter(({ role }) => role !== 'user')).length > 0,
);

/** A PNG's width and height follow its signature. */
const sidesOf = (png) => [16, 20].map((at) => Buffer.from(png.slice(0, 32), 'base64').readUInt32BE(at));

export const CLAUDE = [
  fileLimit(100, 'anthropics/claude-code#24541'),
  rule('aws/aws-sdk-js-v3#8297', 'An image exceeds 5242880 bytes', (body) =>
    filesIn(body).some((file) => !isPdf(file) && file.length > 5_242_880),
  ),
  rule(
    'anthropics/claude-code#4778 and #49537',
    'At least one of the image dimensions exceed max allowed size',
    (body) => {
      const files = filesIn(body);
      const sides = files.filter((file) => file.startsWith('iVBOR')).flatMap(sidesOf);
      return sides.some((side) => side > (files.length > 20 ? 2000 : 8000));
    },
  ),
  rule(
    "pydantic-ai's notes on adding a model, from live calls to Sonnet 5.5",
    'thinking.type: Field required',
    ({ thinking }) => thinking && !thinking.type,
  ),
  rule(
    'openclaw/openclaw#101674; @ai-sdk/anthropic, anthropic-model-catalog.ts',
    'This thinking type is not supported for this model. Use "thinking.type.adaptive"',
    ({ thinking }) => ['enabled', 'disabled'].includes(thinking?.type),
  ),
  rule(
    'BerriAI/litellm#41203',
    'thinking.adaptive.block_binding: Extra inputs are not permitted',
    ({ thinking, anthropic_beta }, headers) =>
      thinking?.block_binding &&
      !`${anthropic_beta ?? headers['anthropic-beta']}`.includes('thinking-binding-controls'),
  ),
  // With `drop_block` the real one drops the block and all later thinking instead, which is a loss too.
  rule('@ai-sdk/anthropic, docs: Thinking Binding Controls', 'The block is bound to a different conversation', (body) =>
    body.messages.some(({ content }, place) =>
      content.some(({ type, signature }) => type === 'thinking' && signature !== signatureAfter(body, place)),
    ),
  ),
  rule('aliasrobotics/cai#182', 'messages: text content blocks must be non-empty', ({ messages }) =>
    messages.some(({ content }) => content.some(({ type, text }) => type === 'text' && !text)),
  ),
  rule(
    'anthropics/claude-code#8210',
    '`tool_use` ids were found without `tool_result` blocks immediately after',
    ({ messages }) =>
      messages.some(({ content }, place) =>
        content.some(
          ({ type, id }) =>
            type === 'tool_use' && !messages[place + 1]?.content.some((next) => next.tool_use_id === id),
        ),
      ),
  ),
  rule(
    '@ai-sdk/anthropic, get-cache-control.ts',
    'A maximum of 4 blocks with cache_control may be provided',
    (body) => JSON.stringify(body).split('"cache_control"').length > 5,
  ),
];

export const CLAUDE_ON_BEDROCK = [
  ...CLAUDE,
  fileLimit(20, 'cline/cline#1844'),
  rule(
    '@ai-sdk/amazon-bedrock, anthropic/amazon-bedrock-anthropic-provider.ts',
    'tools.0.eager_input_streaming: Extra inputs are not permitted',
    ({ tools = [] }) => tools.some((tool) => 'eager_input_streaming' in tool),
  ),
];

export const CONVERSE = [
  fileLimit(20, 'boto/boto3#4632'),
  rule(
    '@ai-sdk/amazon-bedrock, convert-to-amazon-bedrock-chat-messages.ts',
    'A conversation must alternate between user and assistant roles',
    ({ messages }) => messages.some(({ role }, place) => role !== (place % 2 ? 'assistant' : 'user')),
  ),
  rule(
    '@ai-sdk/amazon-bedrock, amazon-bedrock-chat-language-model.ts',
    'The toolConfig field must be defined when using toolUse and toolResult content blocks',
    ({ messages, toolConfig }) => !toolConfig && messages.some(({ content }) => content.some((block) => block.toolUse)),
  ),
];

export const RESPONSES = [
  toolLimit,
  rule(
    'cassette test_openai_responses_thinking_with_modified_history',
    "Item of type 'reasoning' was provided without its required following item",
    ({ input }) =>
      input.some(({ type }, place) => {
        const next = input[place + 1];
        return type === 'reasoning' && next?.role !== 'assistant' && next?.type !== 'function_call';
      }),
  ),
  rule(
    '@ai-sdk/openai, responses/convert-to-openai-responses-input.ts',
    'Items are not persisted when `store` is set to false',
    ({ store, input }) =>
      store === false &&
      input.some((item) => item.type === 'item_reference' || (item.type === 'reasoning' && !item.encrypted_content)),
  ),
  rule(
    'cassette test_deepseek_responses_rejects_interleaved_function_calls',
    'No tool output found for tool call',
    ({ input }) =>
      input.some(
        ({ type, call_id }) =>
          type === 'function_call' &&
          !input.some((item) => item.type === 'function_call_output' && item.call_id === call_id),
      ),
  ),
];

export const OPENAI_CHAT = [
  filesOnlyFromUser,
  toolLimit,
  rule(
    '@ai-sdk/openai, chat/openai-chat-language-model.ts',
    "Unsupported parameter: 'max_tokens' is not supported with this model",
    (body) => 'max_tokens' in body,
  ),
];

export const GEMINI = [
  rule(
    '@ai-sdk/google, convert-to-google-messages.ts',
    'Function call is missing a thought_signature in functionCall parts',
    ({ contents }) =>
      contents.some(({ parts }) => {
        const first = parts.find((part) => part.functionCall);
        return first && !/^(signed |skip_thought_signature_validator$)/.test(first.thoughtSignature);
      }),
  ),
];

/** Cerebras refuses it too: NousResearch/hermes-agent#34716. */
export const STRICT_CHAT = [
  filesOnlyFromUser,
  rule('NousResearch/hermes-agent#11089', "property 'reasoning_content' is unsupported", replaysReasoningContent),
];

export const GROQ = [
  ...STRICT_CHAT,
  fileLimit(5, 'earendil-works/pi#120'),
  noInlinePdfs('@ai-sdk/groq, convert-to-groq-chat-messages.ts'),
  rule(
    '@ai-sdk/groq, groq-chat-language-model.ts',
    '`reasoning_effort` must be one of `low`, `medium`, or `high`',
    ({ reasoning_effort = 'low' }) => !['low', 'medium', 'high'].includes(reasoning_effort),
  ),
];

export const MISTRAL = [
  fileLimit(8, 'earendil-works/pi#120'),
  rule('BerriAI/litellm#30835', 'reasoning_content: Extra inputs are not permitted', replaysReasoningContent),
  rule(
    'editor-code-assistant/eca#231',
    'max_completion_tokens: Extra inputs are not permitted',
    (body) => 'max_completion_tokens' in body,
  ),
  rule('karthink/gptel#1203', 'Tool call id must be a-z, A-Z, 0-9, with a length of 9', (body) =>
    callsIn(body).some(({ id }) => !/^[a-zA-Z0-9]{9}$/.test(id)),
  ),
  rule('datapizza-labs/datapizza-ai#98', "Unexpected role 'user' after role 'tool'", ({ messages }) =>
    messages.some(({ role }, place) => role === 'tool' && messages[place + 1]?.role === 'user'),
  ),
];

export const DEEPSEEK = [
  rule(
    'earendil-works/pi#3636',
    'The `reasoning_content` in the thinking mode must be passed back to the API.',
    (body) => body.thinking?.type !== 'disabled' && repliesIn(body).some((reply) => !('reasoning_content' in reply)),
  ),
];

/** The real one refuses none of these: it drops the oldest messages, or the start of the context, and answers. */
export const OLLAMA = [
  rule(
    'ollama/ollama, server/prompt.go and llm/llama_server.go',
    'The conversation would be cut to fit the context',
    ({ truncate, shift, options }) => truncate !== false || shift !== false || !options?.num_ctx,
  ),
];
