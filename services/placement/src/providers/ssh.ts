import { createHash } from 'node:crypto';
import { killTagged, RemoteConnection, type Script, sh } from '@brood/remote';
import type { Address, ProfileOf } from '@brood/shared';
import { CHECK_TOOLS, makeFolder, type Provider, pathIn } from './provider.ts';

type Host = ProfileOf<'ssh'>['hosts'][number];

/**
 * A folder for each child, on a pool of hosts. A child holds one of a host's numbered slots, which is a symbolic link
 * whose text is the child's name. Making a link is atomic, so there is no lock for a crash to leave behind.
 */
export function sshProvider(profile: ProfileOf<'ssh'>, prefix: string): Provider {
  const slots = pathIn(profile, `${prefix}slots`);
  const routeTo = ({ host, port, user, hostKey }: Host): Address['route'] => ({
    via: 'ssh',
    host,
    port,
    user,
    hostKey,
  });
  const runOn = async (host: Host, script: Script) =>
    (await new RemoteConnection({ route: routeTo(host) }, profile).run(sh`slots=${slots}; ${script}`)).toString();
  const namesOn = async (host: Host) =>
    (await runOn(host, sh`for slot in "$slots"/*; do readlink "$slot" || :; done`)).split('\n').filter(Boolean);

  /** The child's folder, or nothing if the host is full. */
  const claim = (host: Host, name: string) =>
    runOn(
      host,
      sh`${CHECK_TOOLS}
      umask 077; mkdir -p "$slots" || exit
      holds() { [ -L "$1" ] && [ "$(readlink "$1")" = ${name} ]; }
      claim() {
        for slot in "$slots"/*; do holds "$slot" && return; done
        number=0
        while [ $((number += 1)) -le ${host.capacity} ]; do
          slot=$slots/$number
          { [ ! -L "$slot" ] && ln -s ${name} "$slot"; } || holds "$slot" && return
          [ -L "$slot" ] || fail "Cannot write to $slots."
        done
        return 1
      }
      claim || exit 0
      ${makeFolder(pathIn(profile, name))}`,
    );

  /** Prints the slot that the child held. It goes last, so that a removal which is cut short is still listed. */
  const release = (host: Host, name: string) =>
    runOn(
      host,
      sh`folder=${pathIn(profile, name)}
      if [ -e "$folder" ]; then
        ${killTagged(`${name}/`)}
        # This fails on a read-only folder, and may while another call is removing the same files.
        rm -rf "$folder" 2>/dev/null || { chmod -R u+rwx "$folder" 2>/dev/null; sleep 1; rm -rf "$folder"; } || exit
      fi
      for slot in "$slots"/*; do [ "$(readlink "$slot")" != ${name} ] || { rm -f "$slot" && echo "$slot"; } || exit; done`,
    );

  return {
    async provision(name, { os, machineClass }) {
      // Each name has its own order of hosts: children spread out, and two attempts at one child agree.
      const rank = ({ host, port, user }: Host) =>
        createHash('sha256').update(`${name} ${user}@${host}:${port}`).digest();
      const hosts = profile.hosts
        .filter((host) => host.os === os && host.machineClass === machineClass)
        .sort((a, b) => rank(a).compare(rank(b)));
      const problems: string[] = [];
      const recordProblem = (error: Error) => void problems.push(error.message);
      const held = await Promise.all(hosts.map((host) => namesOn(host).catch(recordProblem)));
      const holder = hosts.find((_, index) => held[index]?.includes(name));
      for (const host of holder ? [holder] : hosts.filter((_, index) => held[index])) {
        const folder = await claim(host, name).catch(recordProblem);
        if (folder) return { name, folder, route: routeTo(host) };
        if (folder === '') problems.push(`${host.host} is full, with a capacity of ${host.capacity}.`);
      }
      throw new Error(`No host can take the child. ${problems.join(' ')}`);
    },

    async destroy(name) {
      const results = await Promise.allSettled(profile.hosts.map((host) => release(host, name)));
      // Another host's silence matters only if the child may be on it.
      if (results.some((result) => result.status === 'fulfilled' && result.value)) return;
      const failure = results.find((result) => result.status === 'rejected');
      if (failure) throw failure.reason;
    },

    /** A host that does not answer is skipped, so that the others can still be cleaned up. */
    async list() {
      const results = await Promise.allSettled(profile.hosts.map(namesOn));
      const failures = results.filter((result) => result.status === 'rejected');
      if (failures.length === results.length) throw failures[0]?.reason;
      return results.flatMap((result) => (result.status === 'fulfilled' ? result.value : []));
    },
  };
}
