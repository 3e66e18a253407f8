import type { ServiceContext } from '@brood/service';
import type { Principal } from '@brood/shared';
import type { Request, Response } from 'express';
import type { z } from 'zod';
import type { ResponseBufferLimit } from './response-buffer-limit.ts';

/** One authenticated request. */
export interface RequestContext extends ServiceContext {
  principal: Principal;
  /** Which of the principal's tokens it came with. */
  generation: number;
  request: Request<Record<string, string>>;
  response: Response;
  bufferLimit: ResponseBufferLimit;
  /** Aborts when the caller has gone, its token has stopped working, or the gateway is stopping. */
  readonly signal: AbortSignal;
}

export interface Route {
  method: 'get' | 'post' | 'patch' | 'delete';
  path: string;
  summary: string;
  /** What the route takes, for its description. Whoever acts on it validates it. */
  body?: z.ZodType;
  query?: z.ZodType;
  /** Default: 200. */
  status?: number;
  /** The media type of an answer that is not JSON. */
  streams?: string;
  /** Returns the body, or nothing if it has answered by itself. A `Refused` that it throws is the answer. */
  handle(ctx: RequestContext): Promise<object | undefined>;
}
