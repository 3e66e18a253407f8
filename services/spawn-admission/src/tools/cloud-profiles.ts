import { describeProfile, notFound, own, refuse, requireScope } from '@brood/shared';
import type { SessionTool } from './call.ts';

const PAGE = 32;

export const sessions: SessionTool<'sessions'> = async ({ store, actor }, { profileId, offset = 0 }) => {
  requireScope(actor.authority.principal, 'operator.admin');
  const { profiles } = store.config.cloudWorkers;
  const serviceIsUp = store.fleet.replicasOf('placement') > 0;
  if (profileId !== undefined) {
    const profile = describeProfile(own(profiles, profileId) ?? refuse(notFound('The profile')));
    return { result: { profile: { id: profileId, ...profile, available: profile.available && serviceIsUp } } };
  }
  const all = Object.entries(profiles);
  const page = all.slice(offset, offset + PAGE).map(([id, profile]) => {
    const { provider, description, available } = describeProfile(profile);
    return { id, provider, description, available: available && serviceIsUp };
  });
  return { result: { profiles: page, nextOffset: offset + PAGE < all.length ? offset + PAGE : undefined } };
};
