import type { Turn } from '../../turn/turn.ts';
import type { TurnMachine } from '../machine/turn-machine.ts';

/** A call that is about to be made, with its arguments as its tool will get them. */
export interface ProposedCall {
  turn: Turn;
  machine: TurnMachine;
  tool: string;
  args: unknown;
}
