import type { ApprovalView, Decision } from '@brood/shared';
import { useEffect, useState } from 'preact/hooks';
import { submitOnEnter } from '../components/form.ts';
import { mayAllow } from '../data/approvals.ts';
import { Exact } from './exact.tsx';

/** A click this soon after a request appears was meant for whatever was there before. */
const ARMING_MS = 600;

interface DecisionFormProps {
  approval: ApprovalView;
  busy?: boolean;
  onDecide(decision: Decision): void;
}

export function DecisionForm({ approval, busy, onDecide }: DecisionFormProps) {
  const [armed, setArmed] = useState(false);
  const [typed, setTyped] = useState('');
  useEffect(() => {
    const timer = setTimeout(() => setArmed(true), ARMING_MS);
    return () => clearTimeout(timer);
  }, []);
  const text = typed.trim();
  const isQuestion = approval.kind === 'question';
  const denial: Decision = { decision: 'deny', message: text || undefined };
  const decide = (decision: Decision) => armed && onDecide(decision);
  const offer = (decision: Decision) => ({
    disabled: !armed,
    'aria-busy': busy,
    // The second half of a double click may have come through a dialog that the first has closed.
    onClick: ({ detail }: MouseEvent) => detail < 2 && decide(decision),
  });
  // Enter never allows.
  const submit = (event: Event) => {
    event.preventDefault();
    if (text) decide(isQuestion ? { answer: text } : denial);
  };
  const choices = (isQuestion && approval.choices) || [];
  const prompt = !isQuestion ? 'Reason, if you deny' : choices.length > 0 ? 'Another answer' : 'Your answer';

  return (
    <form class="decision" onSubmit={submit}>
      {choices.length > 0 && (
        <div class="choices">
          {choices.map((answer) => (
            <button type="button" {...offer({ answer })}>
              <bdi>
                <Exact text={answer} />
              </bdi>
            </button>
          ))}
        </div>
      )}
      <textarea
        rows={1}
        aria-label={prompt}
        placeholder={prompt}
        onInput={({ currentTarget }) => setTyped(currentTarget.value)}
        onKeyDown={submitOnEnter}
      />
      <div class="verdicts">
        {isQuestion ? (
          <button type="submit" class="primary" disabled={!armed || !text} aria-busy={busy}>
            Answer
          </button>
        ) : !mayAllow(approval) ? (
          <span class="muted">Only an operator can allow this.</span>
        ) : (
          <>
            <button type="button" class="primary" {...offer({ decision: 'allow' })}>
              {approval.kind === 'host' ? 'Allow for this run' : 'Allow once'}
            </button>
            <button type="button" {...offer({ decision: 'allow', scope: 'tree' })}>
              Allow for this tree
            </button>
          </>
        )}
        <button type="button" class="deny" {...offer(denial)}>
          {isQuestion ? 'Decline' : 'Deny'}
        </button>
      </div>
    </form>
  );
}
