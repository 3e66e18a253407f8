// Rules on projects, clones and cloud placement. None of these is ever corrected into running somewhere else.

import { resolveMachineChoice } from '../config/placement.ts';
import { gitRemoteOf } from '../config/projects.ts';
import { isAdmin } from '../policy/access.ts';
import { grantedOf } from '../policy/grants.ts';
import { own } from '../text.ts';
import { without } from '../validation/tool-arguments.ts';
import { childAuthority } from './child-settings.ts';
import { forbiddenSpawn, invalidSpawn, isSet, LOCATION, type SpawnRule, setAmong, WORKTREE } from './violation.ts';

/** The children of a placed session work beside it, in its checkout. */
export const PLACED_PARENT_RULE: SpawnRule = ({ args, parent }) => {
  if (!parent?.session.machineOf) return false;
  const set = setAmong(args, ['placement', ...LOCATION, ...WORKTREE, 'runtime', 'attachments']);
  const error = `This session is on a cloud machine, and its children work in its checkout there. Drop ${set.join(', ')}.`;
  return (
    set.length > 0 &&
    forbiddenSpawn('placement_inherited', error, set.includes('attachments') ? undefined : without(args, set))
  );
};

export const LOCATION_RULES: SpawnRule[] = [
  ({ args, authority, facts: { projects = [] } }) =>
    args.projectId !== undefined &&
    !projects.some(({ id }) => id === args.projectId) &&
    invalidSpawn(
      'unknown_project',
      `projectId: there is no project ${JSON.stringify(args.projectId)}. Projects: ${
        grantedOf(authority.principal, 'projects', projects)
          .map(({ id }) => id)
          .join(', ') || 'none'
      }.`,
    ),
  ({ args, config }) => {
    const remote = args.projectGitUrl !== undefined && gitRemoteOf(config.gitHosts, args.projectGitUrl);
    return typeof remote === 'string' && invalidSpawn('invalid_git_url', `projectGitUrl: ${remote}.`);
  },
  (request) => {
    const { args, config, facts } = request;
    if (!isSet(args, 'placement')) return false;
    if (!isAdmin(childAuthority(request).principal))
      return forbiddenSpawn('scope_required', 'placement: a cloud profile needs the operator.admin scope.');
    const { profiles } = config.cloudWorkers;
    const profile = own(profiles, args.placement?.profileId ?? '');
    if (!profile)
      return invalidSpawn(
        'unknown_profile',
        `placement.profileId: there is no such profile. Profiles: ${Object.keys(profiles).slice(0, 32).join(', ') || 'none'}.`,
      );
    if (args.sandbox === 'require' && profile.provider === 'ssh')
      return forbiddenSpawn('sandbox_required', 'sandbox=require: on a shared ssh host, commands run unconfined.');
    const choice = resolveMachineChoice(profile, args.placement ?? {});
    if (!choice.ok) return invalidSpawn('invalid_placement', choice.error);
    return !facts.canPlace && invalidSpawn('placement_unavailable', 'placement: no placement service is running.');
  },
];
