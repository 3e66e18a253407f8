import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { makeKey, noSshd, startSshd } from '../../../test/support/sshd.ts';
import { fetchClone } from './fetch-clone.ts';
import { COMMIT, project, sh } from './git/testing/fixtures.ts';

test.skipIf(noSshd)('over ssh, a clone is made and updated only from a host whose key is known', async () => {
  const { endpoint, identityFile, stop } = await startSshd();
  onTestFinished(stop);
  const { root, repo } = project();
  sh(root, `ln -s '${repo}' served`);
  const [clone, knownHostsFile] = [join(root, 'clones/app.git'), join(root, 'known hosts')];
  const { user, host, port, hostKey } = endpoint;
  function fetchTrusting(key) {
    writeFileSync(knownHostsFile, `[${host}]:${port} ${key}\n`);
    const remote = { scheme: 'ssh', host: { identityFile, knownHostsFile } };
    return fetchClone(clone, `ssh://${user}@${host}:${port}${root}/served`, remote);
  }

  await expect(fetchTrusting(makeKey(join(root, 'other')))).rejects.toThrow('Host key verification failed');
  for (const _ of ['made', 'updated']) {
    const head = sh(repo, COMMIT);
    await fetchTrusting(hostKey);
    expect(sh(clone, 'git rev-parse HEAD; ls ..')).toBe(`${head}\napp.git`);
  }
});
