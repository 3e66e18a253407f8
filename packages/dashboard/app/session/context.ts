import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { LiveSession } from '../data/live-session.ts';

/** The session whose messages are shown. */
export const ShownSession = createContext<LiveSession | undefined>(undefined);

export function useShownSession(): LiveSession {
  const live = useContext(ShownSession);
  if (!live) throw new Error('a message is drawn outside a conversation');
  return live;
}
