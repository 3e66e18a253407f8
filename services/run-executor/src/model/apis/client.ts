import type { LanguageModelV4, LanguageModelV4CallOptions, LanguageModelV4Prompt } from '@ai-sdk/provider';
import { type Provider, type ReplyPart, type Thinking, VENDORS, type VendorId } from '@brood/shared';
import type { PromptStyle } from '../prompt.ts';
import type { Finish } from '../reply.ts';
import { createFetch } from '../transport.ts';

type Tuning = Pick<LanguageModelV4CallOptions, 'maxOutputTokens' | 'reasoning' | 'providerOptions'>;

export interface CallSettings {
  maxOutputTokens: number;
  thinking?: Thinking;
  fast: boolean;
  /** The server has refused Claude's `block_binding`. */
  omitsBinding?: boolean;
  /** The server has refused a cache's lifetime. */
  omitsTtl?: boolean;
}

/** One model's SDK object, and all that is particular to its API. */
export interface Client {
  sdk: Pick<LanguageModelV4, 'doStream'>;
  style: PromptStyle;
  /** Whether `fast` is passed on to this model. */
  hasFastTier: boolean;
  /** The SDK signs a request's body, or writes a message according to the rest of the request. */
  needsWholeRequest?: boolean;
  tune(settings: CallSettings, cacheKey?: string): Tuning;
  /** Gets the cloud credentials that the SDK then finds cached. */
  signIn?(): Promise<unknown>;
  adaptPrompt?(prompt: LanguageModelV4Prompt): void;
  /** Notes on a reply's parts what `adaptPrompt` will need to know. */
  annotate?(parts: ReplyPart[], finish: Finish): void;
}

/** The SDK takes this level to the nearest that the model has. */
export const reasoningOf = (thinking?: Thinking): Tuning['reasoning'] => (thinking === 'off' ? 'none' : thinking);

/** gpt-oss has no `none`, wherever it is served. */
export const alwaysThinks = (modelId: string): boolean => modelId.includes('gpt-oss');

/** The SDKs append their paths to it as text, so the transport adds the query. */
export const rootOf = (baseUrl: string): string => baseUrl.replace(/[?#].*/, '').replace(/\/+$/, '');

/** The URL and the key are always given, or the SDK would take them from the environment. */
export function connectionTo(provider: Provider, vendor: VendorId) {
  return {
    baseURL: rootOf(provider.baseUrl ?? VENDORS[vendor].baseUrl ?? ''),
    apiKey: provider.apiKey ?? '',
    headers: provider.headers,
    fetch: createFetch(provider),
  };
}
