import {
  type ClientContext,
  type LoadSessionResponse,
  type NewSessionRequest,
  PROTOCOL_VERSION,
  type SessionConfigOption,
} from '@agentclientprotocol/sdk/unstable';
import { abridge } from '@brood/shared';
import manifest from '../../package.json' with { type: 'json' };

/** A harness may offer hundreds of models. */
const MAX_OFFER_CHARS = 300;

export interface Session extends LoadSessionResponse {
  sessionId: string;
  /** How models were offered before `configOptions`. Gemini CLI still does it so. */
  models?: { availableModels: { modelId: string }[] } | null;
  origin: 'new' | 'resumed' | 'replayed';
}

/** Greets the harness, and continues the earlier session if there is one and it can. */
export async function openSession(agent: ClientContext, cwd: string, earlierId?: string): Promise<Session> {
  // It gets neither our files nor a terminal: it has its own.
  const { protocolVersion, agentCapabilities: can } = await agent.request('initialize', {
    protocolVersion: PROTOCOL_VERSION,
    clientCapabilities: {},
    clientInfo: { name: 'brood', version: manifest.version },
  });
  if (protocolVersion !== PROTOCOL_VERSION) {
    throw new Error(`speaks version ${protocolVersion} of ACP, not ${PROTOCOL_VERSION}`);
  }
  const place: NewSessionRequest = { cwd, mcpServers: [] };
  if (earlierId && (can?.sessionCapabilities?.resume || can?.loadSession)) {
    const resumes = can.sessionCapabilities?.resume;
    const state = await agent.request(resumes ? 'session/resume' : 'session/load', { ...place, sessionId: earlierId });
    return { ...state, sessionId: earlierId, origin: resumes ? 'resumed' : 'replayed' };
  }
  const created = await agent.request('session/new', place);
  if (typeof created?.sessionId !== 'string') throw new Error('opened a session without an id');
  return { ...created, origin: 'new' };
}

interface Choices {
  mode?: string;
  model?: string;
  thinking?: string;
}

/** Sets those of the choices that the harness offers, and returns a warning for each of the others. */
export async function choose(agent: ClientContext, session: Session, choices: Choices): Promise<string[]> {
  const { sessionId, modes, models } = session;
  let options = session.configOptions ?? [];

  const offerOf = (category: string): { values: string[]; set?(value: string): Promise<unknown> } => {
    const option = options.find((each) => each.category === category);
    if (option) {
      const set = async (value: string) => {
        const changed = await agent.request('session/set_config_option', { sessionId, configId: option.id, value });
        options = changed?.configOptions ?? options;
      };
      return { values: valuesOf(option), set };
    }
    if (category === 'mode' && modes) {
      const set = (modeId: string) => agent.request('session/set_mode', { sessionId, modeId });
      return { values: modes.availableModes.map(({ id }) => id), set };
    }
    if (category === 'model' && models) {
      const set = (modelId: string) => agent.request('session/set_model', { sessionId, modelId });
      return { values: models.availableModels.map(({ modelId }) => modelId), set };
    }
    return { values: [] };
  };

  const { mode, model, thinking } = choices;
  // In this order, as the model decides which levels of thinking there are.
  const wishes = [
    { name: 'Model', category: 'model', spellings: [model, model?.slice(model.indexOf('/') + 1)] },
    { name: 'Thinking', category: 'thought_level', spellings: [thinking, thinking === 'off' ? 'none' : undefined] },
    { name: 'Mode', category: 'mode', spellings: [mode] },
  ];
  const warnings: string[] = [];
  for (const { name, category, spellings } of wishes) {
    if (spellings[0] === undefined) continue;
    const { values, set } = offerOf(category);
    const value = spellings.find((each) => each !== undefined && values.includes(each));
    const offer = abridge(values.join(', '), MAX_OFFER_CHARS) || 'no choice';
    if (value && set) await set(value);
    else warnings.push(`${name} "${spellings[0]}" was skipped: the harness offers ${offer}.`);
  }
  return warnings;
}

function valuesOf(option: SessionConfigOption): string[] {
  if (option.type !== 'select') return [];
  return option.options.flatMap((each) => ('group' in each ? each.options : [each])).map(({ value }) => value);
}
