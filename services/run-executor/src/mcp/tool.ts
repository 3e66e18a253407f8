import { createHash } from 'node:crypto';
import { abridge, isRecord, type MediaFile, messageOf, own } from '@brood/shared';
import type { Tool } from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Schema } from '../model/flatten-schema.ts';
import { portableSchema } from './parameters.ts';

/** Providers agree on letters, digits, `_` and `-`, and on this many of them. */
const MAX_NAME_CHARS = 64;
const HASH_CHARS = 8;
/** Every description is sent with every model call, and generated servers paste in whole manuals. */
const MAX_DESCRIPTION_CHARS = 4000;

export interface McpResult {
  text: string;
  files?: MediaFile[];
  isError: boolean;
}

/** A call's `_meta`, which the model can neither see nor set. */
export type CallMeta = { principal: string };

export interface McpTool {
  /** `server__tool`, with a hash at the end if it had to be changed to suit providers. */
  name: string;
  description: string;
  /** JSON Schema of an object. */
  parameters: Record<string, unknown>;
  /** The server's own word that the tool changes nothing. */
  readOnly: boolean;
  /** Rejects only when the signal aborts. Every failure is a result with `isError`. */
  call(args: unknown, signal: AbortSignal, meta?: CallMeta): Promise<McpResult>;
}

const listingSchema = z.object({
  name: z.string().min(1),
  title: z.string().nullish(),
  description: z.string().nullish(),
  inputSchema: z.record(z.string(), z.unknown()).nullish(),
  annotations: z.object({ readOnlyHint: z.boolean().nullish() }).nullish(),
  execution: z.object({ taskSupport: z.string().nullish() }).nullish(),
});

type Call = (tool: Tool, args: Record<string, unknown>, signal: AbortSignal, meta?: CallMeta) => Promise<McpResult>;

/** Leaves out a tool that a provider would refuse, since it would refuse every request that offered it. */
export function toolsOf(server: string, listed: unknown[], call: Call): { tools: McpTool[]; problems: string[] } {
  const tools = new Map<string, McpTool>();
  const problems: string[] = [];
  for (const listing of listed) {
    try {
      const tool = toolOf(server, listing, call);
      if (tools.has(tool.name)) throw new Error('it is listed twice');
      tools.set(tool.name, tool);
    } catch (error) {
      const name = abridge(String(isRecord(listing) ? listing.name : listing), MAX_NAME_CHARS);
      problems.push(`has a tool "${name}" that is left out: ${messageOf(error)}.`);
    }
  }
  return { tools: [...tools.values()].sort((a, b) => (a.name < b.name ? -1 : 1)), problems };
}

function toolOf(server: string, listing: unknown, call: Call): McpTool {
  const parsed = listingSchema.safeParse(listing);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  const { name, title, description, inputSchema, annotations, execution } = parsed.data;
  if (execution?.taskSupport === 'required') throw new Error('it runs only as an MCP task');
  const { parameters, originalNames } = withPortableNames(portableSchema(inputSchema ?? {}));
  return {
    name: portableName(`${server}__${name}`, /[^\w-]/g),
    description: abridge(description || title || name, MAX_DESCRIPTION_CHARS).toWellFormed(),
    parameters,
    readOnly: annotations?.readOnlyHint === true,
    async call(args, signal, meta) {
      if (!isRecord(args)) return { text: 'The arguments must be a JSON object.', isError: true };
      const entries = Object.entries(args).map(([key, value]) => [own(originalNames, key) ?? key, value]);
      return call({ name, inputSchema: { ...inputSchema, type: 'object' } }, Object.fromEntries(entries), signal, meta);
    },
  };
}

/** The hash keeps changed names apart, and each the same whatever else the server lists. */
function portableName(name: string, forbidden: RegExp): string {
  const plain = name.replace(forbidden, '_');
  if (name && plain === name && name.length <= MAX_NAME_CHARS) return name;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, HASH_CHARS);
  return `${plain.slice(0, MAX_NAME_CHARS - HASH_CHARS - 1)}_${hash}`;
}

/** Anthropic refuses a parameter with a name such as `$filter` or `ids[]`. */
function withPortableNames(schema: Schema): { parameters: Schema; originalNames: Record<string, string> } {
  const rename = (name: string) => portableName(name, /[^\w.-]/g);
  const properties = Object.entries(schema.properties as Schema);
  return {
    parameters: {
      ...schema,
      properties: Object.fromEntries(properties.map(([name, value]) => [rename(name), value])),
      ...(Array.isArray(schema.required) && { required: schema.required.map(rename) }),
    },
    originalNames: Object.fromEntries(properties.map(([name]) => [rename(name), name])),
  };
}
