import type { AskRule } from '../config/ask-rules.ts';
import type { Rights } from '../config/principals.ts';

/** The authenticated person or service on whose authority something is done. */
export interface Principal extends Rights {
  id: string;
  /** The queue producer or the operator that acts for this guest. */
  via?: string;
}

/** One step of tool policy. It can only take tools away, or have their calls wait for a person. */
export interface ToolLayer {
  name: string;
  allow?: string[];
  deny?: string[];
  ask?: AskRule[];
}

/** Someone in a channel, as its bridge vouches for them. */
export interface Sender {
  id: string;
  name?: string;
}

/** What a run may do, fixed when it is admitted. */
export interface Authority {
  principal: Principal;
  sender?: Sender;
  /** What the channel, the group and the sender's own policy take away. Any at all make the sender restricted. */
  restrictions?: ToolLayer[];
}

/** A principal's authority in a run, without the rights that only a request needs. */
export const authorityOf = ({ deliverTo, expiresAt, ...principal }: Principal): Authority => ({ principal });

/** Who sent a request, be it for itself or for a guest. */
export const callerId = ({ principal }: Authority): string => principal.via ?? principal.id;

export const participantId = ({ sender, principal }: Authority): string => sender?.id ?? principal.id;

export const sameAuthority = (a: Authority, b: Authority): boolean => JSON.stringify(a) === JSON.stringify(b);
