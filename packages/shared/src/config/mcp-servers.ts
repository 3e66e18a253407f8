import { z } from 'zod';
import { httpUrl, plainName, programFields, timeoutSeconds } from './fields.ts';

const mcpServerSchema = z
  .strictObject({
    /** Says nothing that the other keys do not, but the snippets in servers' own docs have it. */
    type: z.enum(['stdio', 'http', 'streamable-http']).optional(),
    ...programFields,
    cwd: z.string().min(1).optional(),
    url: httpUrl.optional(),
    headers: z.record(z.string(), z.string()).optional(),
    timeoutSeconds: timeoutSeconds.default(60),
  })
  .transform(({ command, args, env, cwd, url, headers, timeoutSeconds }, context) => {
    if (command && !url && !headers) return { command, args: args ?? [], env, cwd, timeoutSeconds };
    if (url && !command && !args && !env && !cwd) return { url, headers, timeoutSeconds };
    context.addIssue('needs either "command" (with args, env, cwd) or "url" (with headers)');
    return z.NEVER;
  });
export type McpServerSettings = z.infer<typeof mcpServerSchema>;

/** A server's name starts those of its tools, which may have 64 characters. */
export const mcpServersSchema = z.record(plainName(32), mcpServerSchema);
