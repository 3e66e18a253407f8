import type { Machine, MachineProcess } from '@brood/machines';
import { abridge, type CommandSummary, cut, recordCommands } from '@brood/shared';
import type { Step } from '../../turn/turn.ts';
import { describeOutcome, MAX_LISTED_COMMAND_CHARS } from './report.ts';

/** For all the commands that are killed together, since one entry carries it. */
const MAX_KILLED_OUTPUT_CHARS = 50_000;

const noteOf = ({ id, command }: MachineProcess): CommandSummary => ({
  sessionId: id,
  command: abridge(command, MAX_LISTED_COMMAND_CHARS),
});

function withFinalOutput(process: MachineProcess, maxChars: number): CommandSummary {
  const note = { ...noteOf(process), status: describeOutcome(process.outcome) };
  try {
    const { output } = process.collect();
    if (output.length <= maxChars) return { ...note, output };
    const half = Math.floor(maxChars / 2);
    return { ...note, output: `${cut(output, half)}\n[…]\n${output.slice(-half).toWellFormed()}` };
  } catch {
    // Its machine is lost, and its output with it.
    return note;
  }
}

/** Where a turn's tools run. */
export interface MachineSource {
  cwd: string;
  /** The folder from which the relative paths of `tools.ask` start. */
  top(): string;
  /** Its operating system. */
  system: string;
  /** A sandbox that `onlyReads` leaves no mount point in the folder. */
  open(onlyReads?: boolean): Machine;
}

/** A turn's machine, opened on first use, and what has become of the commands on it. */
export class TurnMachine {
  readonly source: MachineSource;
  readonly #killed: CommandSummary[] = [];
  #machine: Machine | undefined;

  constructor(source: MachineSource) {
    this.source = source;
  }

  get(): Machine {
    this.#machine ??= this.source.open();
    return this.#machine;
  }

  /** Kills every command. A later tool call gets a fresh machine. */
  async killCommands(): Promise<void> {
    const machine = this.#machine;
    this.#machine = undefined;
    const killed = (await machine?.close()) ?? [];
    this.#killed.push(...killed.map((process) => withFinalOutput(process, MAX_KILLED_OUTPUT_CHARS / killed.length)));
  }

  /** The step that brings the turn's record of its commands up to date. */
  record(): Step {
    const [background, killed] = [this.#machine?.backgroundProcesses().map(noteOf) ?? [], this.#killed.splice(0)];
    return (change, _, run) => recordCommands(change, run, background, killed);
  }
}
