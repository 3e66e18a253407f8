// Repositories, a git server, and children that run one command.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { initRepository, sh } from '../../services/worktree-provisioner/src/git/testing/fixtures.ts';
import { tool } from '../support/model.ts';

export { sh };
export const exec = (command) => tool('exec', { command });
export const worktreePath = (key) => `/v1/sessions/${encodeURIComponent(key)}/worktree`;

/** A repository whose one commit has `a.txt`, and whatever `script` makes. */
export function repositoryAt(path, script = ':') {
  mkdirSync(path, { recursive: true });
  sh(path, `${initRepository()}; echo first > a.txt; echo '*.local' > .gitignore; ${script}`);
  sh(path, 'git add .; git commit -qm first');
  return path;
}

/** A file as each of a repository's checkpoints has it. */
export const checkpointed = (repository, file) =>
  sh(repository, "git for-each-ref --format='%(refname)' refs/brood/checkpoints")
    .split('\n')
    .filter(Boolean)
    .map((ref) => sh(repository, `git show ${ref}:${file}`));

/** Has the task "$ COMMAND" run its command, and answer with the output. */
export function obeyCommands(model) {
  model.on(/^\$ /, (call) =>
    call.reply(
      call.step === 0 ? exec(call.task.slice(2)) : call.toolResults[0].replace(/\s*\[exit code 0\]$/, '') || 'Done',
    ),
  );
}

/** The ended run of a child that runs `command`, in a worktree unless told otherwise. */
export const runIn = async (api, command, args = {}) =>
  api.ended((await api.spawn(`$ ${command}`, { worktree: true, ...args })).runId);

/** `git http-backend` on loopback, serving the repositories in `root` to whoever has the token. */
export async function startGitServer(root, token) {
  const credentials = Buffer.from(`x-access-token:${token}`).toString('base64');
  const requests = [];
  const server = createServer(async (request, response) => {
    const { pathname, search } = new URL(request.url, 'http://127.0.0.1');
    requests.push(pathname);
    if (pathname.startsWith('/moved/')) return response.writeHead(301, { location: request.url.slice(6) }).end();
    if (request.headers.authorization !== `Basic ${credentials}`) {
      return response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    }
    const backend = spawn('git', ['http-backend'], {
      env: {
        PATH: process.env.PATH,
        GIT_PROJECT_ROOT: root,
        GIT_HTTP_EXPORT_ALL: '1',
        PATH_INFO: pathname,
        QUERY_STRING: search.slice(1),
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers['content-type'],
        HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
      },
    });
    request.pipe(backend.stdin.on('error', () => {}));
    const output = await buffer(backend.stdout);
    const end = output.indexOf('\r\n\r\n');
    const lines = output.toString('latin1', 0, end).split('\r\n');
    const { Status = '200', ...headers } = Object.fromEntries(lines.map((line) => line.split(': ')));
    response.writeHead(Number.parseInt(Status, 10), headers).end(output.subarray(end + 4));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;
  return { host, credentials, requests, urlOf: (name) => `http://${join(host, name)}` };
}
