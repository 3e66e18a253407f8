export { checkPath, fileError, MAX_UPDATE_BYTES } from './file-rules.ts';
export { sandboxProblem } from './local/bubblewrap.ts';
export { COMMON_ENV } from './local/launchers.ts';
export { type LocalMachineOptions, localMachine } from './local/local-machine.ts';
export { RpcProcess } from './local/rpc-process.ts';
export type { Command, FolderEntry, Machine, MachineProcess, Outcome } from './machine.ts';
export { MAX_OUTPUT_CHARS, OutputBuffer } from './output-buffer.ts';
export { checkInput, type ListedProcess, ProcessTable, stopOnTimeoutOrAbort } from './process-table.ts';
export { runCommand } from './run-command.ts';
