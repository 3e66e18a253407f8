import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { MachineLost } from '@brood/remote';
import { type ProfileOf, sshEndpointSchema, validate } from '@brood/shared';
import { type Provider, pathIn, prepareMachine } from './provider.ts';

/** Room to list ten thousand names. */
const MAX_OUTPUT_CHARS = 1024 * 1024;
/** A failing program prints the cause last, so an error keeps the tail. */
const MAX_ERROR_CHARS = 1000;
/** Shorter values, such as `1` or `true`, are no secrets, and hiding them would garble a message. */
const MIN_SECRET_CHARS = 8;
const BOOT_POLL_MS = 500;

/**
 * Machines that the operator's executable makes. It is run as one of:
 *
 *   create NAME OS CLASS   prints {"host", "port", "user", "hostKey"}; finishes the machine if NAME already exists
 *   destroy NAME           succeeds if there is no such machine
 *   list PREFIX            prints the names that start with PREFIX, one to a line
 */
export function commandProvider(profile: ProfileOf<'command'>, prefix: string): Provider {
  return {
    async provision(name, { os, machineClass }) {
      const route = { via: 'ssh', ...parseEndpoint(await run(profile, 'create', name, os, machineClass)) } as const;
      const deadline = Date.now() + profile.bootSeconds * 1000;
      for (;;) {
        try {
          return await prepareMachine(name, route, profile, pathIn(profile, name));
        } catch (error) {
          // While it boots, a machine refuses connections, and then for a while has neither its own key nor ours.
          if (!(error instanceof MachineLost) || Date.now() > deadline) throw error;
          await sleep(BOOT_POLL_MS);
        }
      }
    },
    destroy: async (name) => void (await run(profile, 'destroy', name)),
    list: async () => (await run(profile, 'list', prefix)).split(/\s+/),
  };
}

function parseEndpoint(printed: string) {
  const wrong = (why: string) => new Error(`The profile's command did not print how to reach the machine: ${why}`);
  let json: unknown;
  try {
    json = JSON.parse(printed.trim());
  } catch {
    throw wrong('its output is not JSON. Anything else that it prints must go to standard error.');
  }
  const parsed = validate(sshEndpointSchema, json);
  if (!parsed.ok) throw wrong(parsed.error);
  return parsed.value;
}

async function run({ command, env, timeoutSeconds }: ProfileOf<'command'>, ...args: string[]): Promise<string> {
  const [program, ...given] = command;
  const { PATH, HOME } = process.env;
  const child = spawn(program, [...given, ...args], {
    env: { PATH, HOME, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    // A group of its own, so that a time limit also ends the cloud's CLI that a script is waiting for.
    detached: true,
  });
  let stopped: string | undefined;
  const stop = (reason: string) => {
    stopped ??= reason;
    if (child.pid && child.exitCode === null && child.signalCode === null) process.kill(-child.pid, 'SIGKILL');
    child.stdout.destroy();
    child.stderr.destroy();
  };
  const timer = setTimeout(stop, timeoutSeconds * 1000, `it took more than ${timeoutSeconds} s`);
  let output = '';
  let errors = '';
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    output += text;
    if (output.length > MAX_OUTPUT_CHARS) stop(`it printed more than ${MAX_OUTPUT_CHARS} characters`);
  });
  child.stderr.setEncoding('utf8').on('data', (text: string) => {
    errors = (errors + text).slice(-MAX_OUTPUT_CHARS);
  });
  const [code, signal] = await once(child, 'close')
    .catch((error: Error) => [null, error.message])
    .finally(() => clearTimeout(timer));
  if (code === 0 && !stopped) return output;

  for (const value of Object.values(env)) {
    if (value.length >= MIN_SECRET_CHARS) errors = errors.replaceAll(value, '[hidden]');
  }
  const reason = stopped ?? (errors.trim().slice(-MAX_ERROR_CHARS) || (signal ?? `exit code ${code}`));
  throw new Error(`The profile's command failed to ${args[0]}: ${reason}`);
}
