import type { ModelPrice, PriceCalculation, Usage as TableUsage } from '@pydantic/genai-prices';
import type { Price } from '../config/model-schema.ts';
import type { Model, Provider } from '../config/models.ts';
import { VENDORS, vendorOf } from '../config/vendors.ts';
import { own } from '../text.ts';

export interface BilledTokens {
  /** Everything the model read, cache reads and writes included. */
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
  /** The part of `cacheWrite` that is kept for an hour. */
  longCacheWrite?: number;
}

type Lookup = (modelId: string, usage: TableUsage, fast: boolean) => PriceCalculation | null;

const TOKENS_PER_PRICE = 1_000_000;
/** For a priority tier that the table has no rates for: Anthropic charges twice as much, Google up to twice. */
const FAST_PREMIUM = 2;
/** Anthropic's price for an hour in its cache, over that for five minutes. */
const LONG_CACHE_PREMIUM = 2 / 1.25;
/** Some listed prices change with the date or the time of day. */
const PRICE_CACHE_MS = 60_000;
const PRIORITY_TIER = { service_tier: 'priority' };

/** Only a public name served over HTTPS can be in the table, so no other server is a reason to load it. */
function mayBeListed(baseUrl: string): boolean {
  const { protocol, hostname } = new URL(baseUrl);
  return protocol === 'https:' && /\.(?!(local|localhost|internal|lan)$)[a-z]+$/.test(hostname);
}

/** The prices of the vendor that a provider is, or is named after. */
function vendorPrices(provider: Provider): string | undefined {
  const vendor = own(VENDORS, vendorOf(provider) ?? provider.id);
  return vendor?.hasOpenModels && provider.baseUrl ? undefined : vendor?.priceList;
}

async function openTable(provider: Provider): Promise<Lookup | undefined> {
  const { baseUrl } = provider;
  const ofVendor = vendorPrices(provider);
  if (!ofVendor && !(baseUrl && mayBeListed(baseUrl))) return undefined;
  const { calcPrice, findProvider } = await import('@pydantic/genai-prices');
  const providerId = (baseUrl && findProvider({ providerApiUrl: baseUrl })?.id) || ofVendor;
  if (!providerId) return undefined;
  return (modelId, usage, fast) =>
    calcPrice(usage, modelId, { providerId, priceContext: fast ? PRIORITY_TIER : undefined });
}

interface PriceList {
  lookup: Promise<Lookup | undefined>;
  highest: Map<string, Price | undefined>;
  cachedAt: number;
}

const priceLists = new WeakMap<Provider, PriceList>();

function priceListOf(provider: Provider): PriceList {
  let list = priceLists.get(provider);
  if (!list) {
    list = { lookup: openTable(provider), highest: new Map(), cachedAt: 0 };
    priceLists.set(provider, list);
  }
  return list;
}

function premiumOf({ model }: PriceCalculation, fast: boolean): number {
  return fast && !model.price_variants?.some(({ when }) => when.service_tier === 'priority') ? FAST_PREMIUM : 1;
}

function highestPrice(listed: PriceCalculation, fast: boolean): Price {
  const premium = premiumOf(listed, fast);
  const highest = (rate: ModelPrice[string]) => {
    if (rate === undefined) return undefined;
    return premium * (typeof rate === 'number' ? rate : Math.max(rate.base, ...rate.tiers.map(({ price }) => price)));
  };
  const rates = listed.model_price;
  return {
    input: highest(rates.input_mtok) ?? 0,
    output: highest(rates.output_mtok) ?? 0,
    cacheRead: highest(rates.cache_read_mtok),
    cacheWrite: highest(rates.cache_write_mtok),
  };
}

/** The most that a token can cost, for reserving budget: of prices that rise with the input's length, the highest. */
export async function priceOf(model: Model, fast = false): Promise<Price | undefined> {
  if (model.cost) return model.cost;
  const list = priceListOf(model.provider);
  const lookup = await list.lookup;
  if (!lookup) return undefined;
  if (Date.now() - list.cachedAt > PRICE_CACHE_MS) {
    list.highest.clear();
    list.cachedAt = Date.now();
  }
  const key = `${fast} ${model.id}`;
  if (!list.highest.has(key)) {
    const listed = lookup(model.id, {}, fast);
    list.highest.set(key, listed ? highestPrice(listed, fast) : undefined);
  }
  return list.highest.get(key);
}

/** What one call cost, in dollars. Zero for a model with no known price. */
export async function costOf(model: Model, tokens: BilledTokens, fast = false): Promise<number> {
  const { output, cacheRead = 0, cacheWrite = 0, longCacheWrite = 0 } = tokens;
  // Some servers leave cached tokens out of their total.
  const input = Math.max(tokens.input, cacheRead + cacheWrite);
  const { cost } = model;
  if (cost) {
    const uncached = (input - cacheRead - cacheWrite) * cost.input;
    const written = cacheWrite + longCacheWrite * (LONG_CACHE_PREMIUM - 1);
    const cached = cacheRead * (cost.cacheRead ?? cost.input) + written * (cost.cacheWrite ?? cost.input);
    return (uncached + cached + output * cost.output) / TOKENS_PER_PRICE;
  }
  const lookup = await priceListOf(model.provider).lookup;
  const listed = lookup?.(
    model.id,
    {
      input_tokens: input,
      output_tokens: output,
      cache_read_tokens: cacheRead,
      cache_write_tokens: cacheWrite,
      ...(longCacheWrite > 0 && { cache_write_1h_tokens: longCacheWrite }),
    },
    fast,
  );
  return listed ? listed.total_price * premiumOf(listed, fast) : 0;
}
