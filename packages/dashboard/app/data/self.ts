// What the token may do, by the rules that the API applies. A page offers nothing that would be refused.
import type { Scope, SelfView } from '@brood/shared';
import { hasScope, mayControlWorkOf, mayMessageWorkOf } from '@brood/shared/access';
import { signal } from '@preact/signals';

export const self = signal<SelfView>();

/** A run, a session or a schedule. */
interface Work {
  principal: string;
}

export const has = (scope: Scope): boolean => !!self.value && hasScope(self.value, scope);

export const mayStart = (): boolean => has('operator.sessions.write');

/** Sending to a session, unless that interrupts it. */
export const mayMessage = ({ principal }: Work): boolean => !!self.value && mayMessageWorkOf(self.value, principal);

/** Cancelling, interrupting, retrying, renaming and deleting. */
export const mayControl = ({ principal }: Work): boolean => !!self.value && mayControlWorkOf(self.value, principal);
