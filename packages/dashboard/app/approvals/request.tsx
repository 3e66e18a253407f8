import type { ApprovalView, Decision } from '@brood/shared';
import type { ComponentChildren } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { Icon } from '../components/icon.tsx';
import { ErrorMessage, Loading } from '../components/states.tsx';
import { changes, Refusal, write } from '../data/api.ts';
import { approvalPath, mayDecide } from '../data/approvals.ts';
import { fullTime } from '../data/format.ts';
import { useAction, useResource } from '../data/hooks.ts';
import { sessionLink } from '../data/route.ts';
import { DecisionForm } from './decision-form.tsx';
import { Arguments, Exact } from './exact.tsx';
import { linkTitle, RequestStatus, TimeLeft } from './summary.tsx';

const REFRESH_MS = 2000;
/** Each is followed by the tool's name. */
const TITLES = { tool: 'A call of', harness: 'A harness’s call of the kind', host: 'An unlisted host, for' };

const Chain = ({ approval: { chain } }: { approval: ApprovalView }) => (
  <ol class="chain" aria-label="Runs that led here">
    {chain.map((link) => (
      <li key={link.runId} title={link.task}>
        <Icon name="chevron" />
        {link.sessionKey ? (
          <a class="name" href={sessionLink(link.sessionKey, link.runId)}>
            {linkTitle(link)}
          </a>
        ) : (
          <span class="name">{linkTitle(link)}</span>
        )}
      </li>
    ))}
  </ol>
);

function Asked({ approval }: { approval: ApprovalView }) {
  if (approval.kind === 'question')
    return (
      <p class="question plain" dir="auto">
        {approval.question}
      </p>
    );
  const { args, argsOmitted, reason, covers } = approval;
  return (
    <>
      <p class="terms">
        <Exact text={reason} /> Allowing it for this tree allows <Exact text={covers} />.
      </p>
      {argsOmitted ? <p class="muted">Its arguments are now only in the transcript.</p> : <Arguments args={args} />}
    </>
  );
}

interface CardProps {
  approval: ApprovalView;
  onDecided(approval: ApprovalView): void;
  children?: ComponentChildren;
}

function Card({ approval, onDecided, children }: CardProps) {
  const { id, status, principal, createdAt, decidedAt, message, answer, chain } = approval;
  const action = useAction();
  const ending = useRef<HTMLDivElement>(null);
  const hasTried = useRef(false);
  const isPending = status === 'pending';
  function decide(decision: Decision): void {
    hasTried.current = true;
    void action.run(() =>
      write<ApprovalView>('POST', approvalPath(id), decision).then(onDecided, (error) => {
        // It may have been decided meanwhile.
        changes.value++;
        throw error;
      }),
    );
  }
  // The button that had the focus has gone.
  useEffect(() => {
    if (!isPending && hasTried.current) ending.current?.querySelector('button')?.focus();
  }, [isPending]);
  const wasTooLate = action.error instanceof Refusal;

  return (
    <article class="request" aria-label="Request">
      <header>
        <h2 class="name">
          {approval.kind !== 'question' ? (
            <>
              {TITLES[approval.kind]} <code>{approval.tool}</code>
            </>
          ) : (
            'A question'
          )}
        </h2>
        {isPending && <TimeLeft approval={approval} />}
      </header>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it */}
      <div class="scroll" tabIndex={0}>
        <Chain approval={approval} />
        <Asked approval={approval} />
        <p class="terms">
          Asked {fullTime(createdAt)} · agent {chain.at(-1)?.agentId} · for {principal}
        </p>
      </div>
      <footer>
        {isPending && <ErrorMessage error={action.error} />}
        {isPending && mayDecide(approval) && <DecisionForm approval={approval} busy={action.busy} onDecide={decide} />}
        {isPending && !mayDecide(approval) && (
          <p class="muted">
            This token cannot decide. An admin can{principal !== 'admin' && `, and so can ${principal}`}.
          </p>
        )}
        <div ref={ending} class="ending" role="status">
          {!isPending && (
            <>
              {wasTooLate && <ErrorMessage error="Your decision came too late, and changed nothing." />}
              <p>
                <RequestStatus approval={approval} /> <span class="muted">{decidedAt && fullTime(decidedAt)}</span>
                <span class="words plain" dir="auto">
                  {answer ?? message}
                </span>
              </p>
              {children}
            </>
          )}
        </div>
      </footer>
    </article>
  );
}

interface RequestProps {
  id: string;
  /** Shown until it has been read, and in its place if this has the outcome. */
  known?: ApprovalView;
  /** This page's decision has held. */
  onDecided?(outcome: ApprovalView): void;
  /** Shown once it has ended. */
  children?: ComponentChildren;
}

/**
 * One request in full, which stays when it has ended and then says how. Give it its id as `key`, so that
 * nothing that was typed or aimed at one request passes to another.
 */
export function Request({ id, known, onDecided, children }: RequestProps) {
  const [ended, setEnded] = useState<ApprovalView>();
  const { data, error } = useResource<ApprovalView>(ended ? undefined : approvalPath(id), { everyMs: REFRESH_MS });
  const approval = ended ?? [known, data].find((one) => one?.decidedAt) ?? data ?? known;
  useEffect(() => setEnded(approval?.decidedAt ? approval : undefined), [approval?.decidedAt]);
  const isGone = error instanceof Refusal;
  if (!approval || isGone)
    return (
      <div class="request missing">
        <Loading error={error} />
        {isGone && children}
      </div>
    );
  const decided = (outcome: ApprovalView) => {
    setEnded(outcome);
    onDecided?.(outcome);
  };
  return (
    <Card approval={approval} onDecided={decided}>
      {children}
    </Card>
  );
}
