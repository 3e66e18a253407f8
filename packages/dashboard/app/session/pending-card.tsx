import type { PendingMessage } from '@brood/shared';
import { returnToMessageBox } from '../components/message-box.tsx';
import { ErrorMessage } from '../components/states.tsx';
import { sessionPath, write } from '../data/api.ts';
import { useAction } from '../data/hooks.ts';
import { mayControl } from '../data/self.ts';
import { useShownSession } from './context.ts';
import { SentMessage } from './sent-message.tsx';

const MODES: Record<PendingMessage['mode'], { name: string; when: string }> = {
  steer: { name: 'Steer', when: 'Not read yet: it goes in before the next step' },
  followup: { name: 'Follow-up', when: 'Not read yet: it waits for a run of its own' },
  note: { name: 'Steer', when: 'Not read yet: its run was cancelled, so it goes in with the next message' },
};

export function PendingCard({ message }: { message: PendingMessage }) {
  const { messageId, mode, from, at, text, truncated, media, withdrawable } = message;
  const { key } = useShownSession();
  const action = useAction();
  const withdraw = () =>
    action.run(() => write('DELETE', `${sessionPath(key)}/pending/${messageId}`).then(returnToMessageBox));
  const { name, when } = MODES[mode];
  return (
    <>
      <SentMessage
        heading={from ? `${name} from ${from}` : name}
        at={at}
        text={truncated ? `${text}…` : text}
        media={media}
        unread
      >
        <span class="when">{when}</span>
        {withdrawable && mayControl(message) && (
          <button type="button" aria-busy={action.busy} onClick={withdraw}>
            Withdraw
          </button>
        )}
      </SentMessage>
      <ErrorMessage error={action.error} />
    </>
  );
}
