// The model, thinking level and fast mode of a child.

import type { Agent } from '../config/agents.ts';
import { findModel, type Model, withoutAlias } from '../config/models.ts';
import { mayUseModel } from '../policy/access.ts';
import { chosenSettings, fastModeFor, modelChain } from '../policy/actor.ts';
import { type Authority, participantId } from '../records/authority.ts';
import type { ModelSettings } from '../records/session.ts';
import { own } from '../text.ts';
import type { ParsedSpawn } from './request.ts';

export const participantsOf = ({ authority, parent }: ParsedSpawn): Authority[] => [
  authority,
  ...(parent?.run?.progress.participants ?? []),
];

/** Whom the child acts for: the participant that `user` names, else the spawner. */
export const childAuthority = (request: ParsedSpawn): Authority =>
  participantsOf(request).find((one) => participantId(one) === request.args.user) ?? request.authority;

export interface ChildSettings {
  settings: ModelSettings & { model: string };
  model: Model;
  fallbacks: Model[];
  warning?: string;
}

/** Absent when there is no model that the child could use. */
export function childSettings(request: ParsedSpawn, target: Agent): ChildSettings | undefined {
  const { args, config, parent } = request;
  const { principal } = childAuthority(request);
  const usable = (name: string) => {
    const model = findModel(config, target, name);
    return model && mayUseModel(principal, model.ref) ? model : undefined;
  };
  const sameAgent = parent?.agent === target ? parent : undefined;
  const chain = target.subagents.model ?? (sameAgent ? modelChain(sameAgent) : target.model);
  const asked = args.model !== undefined && usable(args.model) ? args.model : undefined;
  const name = asked ?? chain?.primary;
  const model = name === undefined ? undefined : usable(name);
  if (name === undefined || !model) return undefined;

  const parentModel = parent && findModel(config, parent.agent, modelChain(parent)?.primary ?? '');
  const inheritsFastMode = parent && config.tools.swarm.enabled && parentModel?.ref === model.ref;
  const spelled = withoutAlias(target, name);
  return {
    model,
    fallbacks: chain?.fallbacks.flatMap((fallback) => usable(fallback) ?? []) ?? [],
    settings: {
      model: spelled,
      fallbacks: chain?.fallbacks,
      thinking: args.thinking ?? target.subagents.thinking ?? (parent && chosenSettings(parent).thinking),
      fastMode: args.fastMode ?? (inheritsFastMode ? fastModeFor(parent, model) : undefined),
    },
    warning:
      args.model === asked
        ? undefined
        : `The model ${JSON.stringify(args.model)} is not available; it runs on ${spelled}.`,
  };
}

/** A harness has models of its own, so a name is passed on as it is, and none means the harness's default. */
export function harnessSettings({ args, parent }: ParsedSpawn, target: Agent): ModelSettings {
  const model = args.model ?? target.subagents.model?.primary;
  const chosen = args.thinking ?? target.subagents.thinking ?? (parent && chosenSettings(parent).thinking);
  return { model, thinking: chosen ?? target.thinkingDefault ?? own(target.models, model ?? '')?.params?.thinking };
}
