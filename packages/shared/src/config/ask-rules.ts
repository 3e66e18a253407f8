// `tools.ask`: which tool calls wait for a person's decision.
import { z } from 'zod';
import { toolName } from './tool-names.ts';

/** Each is tried on every call of its tool. */
const MAX_PATTERNS = 128;

const oneOrMore = (item: z.ZodString) => z.union([item, z.array(item).min(1).max(MAX_PATTERNS)]);
const pattern = z.string().trim().min(1).max(1024);

/** A pattern that could match nothing would silently ask about nothing. */
const commandPattern = pattern.refine(
  (text) => !/[;&|<>()$`'"\\]/.test(text),
  'must be the plain words of one command, such as "git push"',
);
const pathPattern = pattern.refine(
  (text) => !/^[!~]|[?{}[\]\\]|(^|\/)\.\.(\/|$)/.test(text),
  'must be a path without "~" or "..", whose only wildcards are * and **',
);
const hostPattern = pattern.regex(/^[a-zA-Z0-9*_.-]+$/, 'must be a host name without a port, such as "*.example.com"');

const narrowedRule = z
  .strictObject({
    tool: oneOrMore(toolName),
    command: oneOrMore(commandPattern).optional(),
    path: oneOrMore(pathPattern).optional(),
    host: oneOrMore(hostPattern).optional(),
    guestMayAllow: z.boolean().optional().describe('A guest may allow these calls of its own runs. Default: false.'),
  })
  .refine(
    ({ command, path, host }) => [command, path, host].filter(Boolean).length <= 1,
    'takes only one of command, path and host',
  );

export const askRulesSchema = z
  .array(z.union([toolName, narrowedRule]))
  .refine(
    (rules) =>
      rules.flatMap((rule) => (typeof rule === 'string' ? rule : (rule.command ?? rule.path ?? rule.host ?? '')))
        .length <= MAX_PATTERNS,
    `must have at most ${MAX_PATTERNS} names and patterns in all`,
  );
export type AskRule = z.infer<typeof askRulesSchema>[number];
