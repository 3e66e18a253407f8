import { type Fields, fieldsOf } from '../components/form.ts';
import { MessageBox } from '../components/message-box.tsx';
import { PageHeader } from '../components/page.tsx';
import { ErrorMessage } from '../components/states.tsx';
import { write } from '../data/api.ts';
import { type Draft, draftOf } from '../data/draft.ts';
import { useAction } from '../data/hooks.ts';
import { goTo, sessionLink } from '../data/route.ts';

const LABEL_CHARS = 60;

function labelFor(message: string): string {
  const characters = [...message.slice(0, 4 * LABEL_CHARS).replace(/\n.*/s, '')];
  return characters.length > LABEL_CHARS
    ? `${characters.slice(0, LABEL_CHARS).join('').trimEnd()}…`
    : characters.join('');
}

async function start(draft: Draft, { usd, ...fields }: Fields): Promise<void> {
  const settings = { ...fields, attended: true, budget: usd && { usd: Number(usd) } };
  const { sessionKey } = await draft.send((body) =>
    write<{ sessionKey: string }>('POST', '/sessions', { ...settings, ...body, label: labelFor(body.message) }),
  );
  draft.continueIn(draftOf(sessionKey));
  goTo(sessionLink(sessionKey));
}

export function StartPage({ agents }: { agents: string[] }) {
  const draft = draftOf('new session');
  const action = useAction();
  const submit = (event: Event) => {
    const fields = fieldsOf(event);
    if (draft.text.value.trim()) void action.run(() => start(draft, fields));
  };
  return (
    <>
      <PageHeader title="New session" />
      <div class="scroll">
        <form class="start stack" onSubmit={submit}>
          <h2>What should the agent do?</h2>
          <p class="muted">It can hand parts of the work to sub-agents. You can watch and steer each of them.</p>
          <MessageBox draft={draft} placeholder="Describe the task" autofocus required />
          <div class="fields">
            <label>
              Agent
              <select name="agentId">
                {agents.map((id) => (
                  <option key={id}>{id}</option>
                ))}
              </select>
            </label>
            <label>
              Model
              <input name="model" placeholder="The agent's own" />
            </label>
            <label>
              Group
              <input name="group" placeholder="None" />
            </label>
            <label>
              Budget in dollars
              <input name="usd" type="number" min="0.01" step="0.01" placeholder="Default" />
            </label>
          </div>
          <ErrorMessage error={action.error} />
          <button type="submit" class="primary end" aria-busy={action.busy}>
            Start
          </button>
        </form>
      </div>
    </>
  );
}
