import type { Agent, ModelChain } from '../config/agents.ts';
import type { Config } from '../config/config.ts';
import type { FastMode, Thinking } from '../config/model-schema.ts';
import { findModel, type Model } from '../config/models.ts';
import type { Authority } from '../records/authority.ts';
import type { WorkingFolder } from '../records/location.ts';
import type { Run } from '../records/run.ts';
import { type ModelSettings, mainSessionKey, type Session } from '../records/session.ts';
import { own } from '../text.ts';
import { isGuest, mayUseModel } from './access.ts';
import { hasOwnWorkspace } from './grants.ts';

/** A session that is acting: in a run, or on behalf of someone outside who controls it. */
export interface Actor {
  config: Config;
  agent: Agent;
  session: Session;
  authority: Authority;
  run?: Run;
}

export function isSandboxed({ agent, session, authority }: Actor): boolean {
  const { mode } = agent.sandbox;
  const configured = mode === 'all' || (mode === 'non-main' && session.key !== mainSessionKey(agent.id));
  return configured || session.sandboxed || isGuest(authority.principal);
}

/** Where it works, if not in its workspace. A guest loses a folder of the operator's that it chose under other rights. */
export function placeOf({
  session: { place },
  authority,
}: Pick<Actor, 'session' | 'authority'>): WorkingFolder | undefined {
  return place?.worktreeOf || place?.own || !hasOwnWorkspace(authority.principal) ? place : undefined;
}

/** Its tools work in its guest's own folder. */
export const isInOwnWorkspace = (actor: Pick<Actor, 'session' | 'authority'>): boolean =>
  placeOf(actor)?.own ?? (hasOwnWorkspace(actor.authority.principal) && !placeOf(actor));

export const isRestricted = ({ session, authority }: Actor): boolean =>
  session.restricted === true || authority.restrictions !== undefined;

export const offersVisible = (actor: Actor): boolean =>
  actor.session.kind !== 'hidden' && !isRestricted(actor) && !isGuest(actor.authority.principal);

/** What the session or its run explicitly chose. */
export const chosenSettings = ({ session, run }: Actor): ModelSettings =>
  run?.spec.settings ? { ...session.settings, ...run.spec.settings } : session.settings;

/** The models it runs on, as they are spelled. */
export function modelChain(actor: Actor): ModelChain | undefined {
  const { model: primary = actor.agent.model?.primary, fallbacks = actor.agent.model?.fallbacks ?? [] } =
    chosenSettings(actor);
  return primary === undefined ? undefined : { primary, fallbacks };
}

/** Its model and then its fallbacks, less those that are gone from the configuration or barred to its principal. */
export function usableModels(actor: Actor): Model[] {
  const chain = modelChain(actor);
  const names = chain ? [...new Set([chain.primary, ...chain.fallbacks])] : [];
  return names.flatMap((name) => {
    const model = findModel(actor.config, actor.agent, name);
    return model && mayUseModel(actor.authority.principal, model.ref) ? [model] : [];
  });
}

const paramsOf = (agent: Agent, model: Model) => own(agent.models, model.ref)?.params;

export function thinkingFor(actor: Actor, model: Model): Thinking | undefined {
  const agentDefault = actor.session.kind === 'root' ? actor.agent.thinkingDefault : undefined;
  return chosenSettings(actor).thinking ?? agentDefault ?? paramsOf(actor.agent, model)?.thinking;
}

export const fastModeFor = (actor: Actor, model: Model): FastMode | undefined =>
  chosenSettings(actor).fastMode ?? paramsOf(actor.agent, model)?.fastMode;
