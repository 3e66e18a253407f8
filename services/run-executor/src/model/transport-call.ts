// What the transport needs to know of a call. The SDK hands it nothing of a call's own but the signal, so that is the key.

export interface TransportCall {
  /** Present if the SDK is given only part of the conversation. It makes the whole request from the SDK's JSON. */
  body?: { fill(json: string): Buffer };
  /** The reply has begun, with these headers, and is held back from the SDK. See `ModelRequest`. */
  onHeld?: (release: () => Promise<void>, headers: Record<string, string> | undefined) => void;
}

/** Calls that share a signal are one conversation, and are made one at a time. */
export const callsBySignal = new WeakMap<AbortSignal, TransportCall>();
