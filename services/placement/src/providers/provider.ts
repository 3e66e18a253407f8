import { RemoteConnection, type Script, sh } from '@brood/remote';
import type { Address, MachineChoice, Profile } from '@brood/shared';

/** Makes machines for one profile and one installation. Any call may be killed at any point and repeated. */
export interface Provider {
  /** The machine of this name, made or finished if need be, and answering. */
  provision(name: string, choice: MachineChoice): Promise<Address>;
  /** Resolves once no machine has this name. */
  destroy(name: string): Promise<void>;
  /** The names of the installation's machines, half-made ones included. */
  list(): Promise<string[]>;
}

/** Fails, naming what is missing, on a machine that could not take a child. */
export const CHECK_TOOLS = sh`for tool in git tar awk; do
  command -v $tool >/dev/null || fail "The machine has no $tool, which a placed child needs."
done`;

/** One word of shell for a path in the profile's folder, which starts at the user's home unless it is absolute. */
export const pathIn = ({ folder }: Profile, name: string): Script =>
  folder.startsWith('/') ? sh`${`${folder}/${name}`}` : sh`"$HOME"/${`${folder.replace(/^~(\/|$)/, '')}/${name}`}`;

/** Makes the folder that `path` names, for its owner alone, and prints where it really is. */
export const makeFolder = (path: Script): Script =>
  sh`umask 077; mkdir -p ${path} && cd -P ${path} && printf %s "$PWD"`;

/** Prepares a machine that is dedicated to one child. */
export async function prepareMachine(
  name: string,
  route: Address['route'],
  profile: Profile,
  folder: Script,
): Promise<Address> {
  const real = await new RemoteConnection({ route }, profile).run(sh`${CHECK_TOOLS}; ${makeFolder(folder)}`);
  return { name, folder: real.toString(), route };
}
