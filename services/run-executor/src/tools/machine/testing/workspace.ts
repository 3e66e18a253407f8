import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { localMachine } from '@brood/machines';
import { onTestFinished } from 'vitest';
import { machineTools } from '../index.ts';

/** A workspace holding one file, `f`. */
export function setUp(content: string | Buffer = '') {
  const root = mkdtempSync(join(tmpdir(), 'brood-tools-'));
  const file = join(root, 'f');
  writeFileSync(file, content);
  const machine = localMachine({ root, sandbox: false });
  const controller = new AbortController();
  onTestFinished(async () => {
    await machine.close();
    rmSync(root, { recursive: true });
  });
  const call = async (name: string, args: object, on = machine) => {
    const tool = machineTools.find((each) => each.name === name);
    if (!tool) throw new Error(`There is no tool ${name}`);
    return tool.run(tool.parameters.parse(args), { machine: on, network: false, signal: controller.signal });
  };
  const edit = (...pairs: string[][]) =>
    call('edit', { path: 'f', edits: pairs.map(([oldText, newText]) => ({ oldText, newText })) });
  const background = async (command: string) =>
    /sessionId (\w+)/.exec(String(await call('exec', { command, background: true })))?.[1];
  return { root, file, machine, controller, call, edit, background };
}
