// The scripts that run a command on the machine, and see that nothing of it is left.
import { COMMON_ENV, type Command } from '@brood/machines';
import { type Script, sh } from '../connection/script.ts';

/** In the environment of a command and of all that it starts. */
const TAG = 'BROOD_PROCESS';

/**
 * Leads a process group, and runs its arguments in the middle of a pipeline.
 * - The first part reads our lines: `+text` is input for the command, acknowledged on descriptor 4 once written, and
 *   `.` ends that input. An empty line stops the command. So does the end of the connection, however we died.
 * - The second writes the exit code to descriptor 3, and stops what the command left behind.
 * - The third hands over the last output, then kills the group. An orphan that holds the output open delays it by 2 s.
 */
const SUPERVISOR = sh`
trap '' TERM
{
  trap '' PIPE
  [ "$0" = background ] || exec >/dev/null
  while IFS= read -r line && [ "$line" ]; do
    if [ "$line" = . ]; then exec >/dev/null; else { printf %b "\${line#+}"; echo >&4; } & fi
  done
  kill -s TERM 0; sleep 1; kill -s KILL 0
} | {
  (trap - TERM; exec "$@" 2>&1 3>&- 4>&-)
  echo $? >&3
  kill -s TERM 0
  { sleep 2; kill -s KILL 0; } >/dev/null &
} | { cat; kill -s KILL 0; }`;

/** Kills the processes whose tag starts with `tag`, even those that left their group. Needs /proc. */
export const killTagged = (tag: string): Script => sh`
# BusyBox's grep reads past a NUL either only with -z, or always and has no -z.
flags=-lsF; grep -sqz . /proc/self/cmdline 2>/dev/null && flags=-lsFz
for pass in 1 2 3 4 5; do
  found=$(grep $flags ${`${TAG}=${tag}`} /proc/[0-9]*/environ || :)
  [ "$found" ] || break
  for file in $found; do file=\${file#/proc/}; kill -s KILL "\${file%/*}" 2>/dev/null || :; done
done`;

/** Prints the command's output, and then its exit code to the error stream. macOS has perl but no `setsid`. */
export function supervised({ command, env, background }: Command, workdir: string, tag: string): Script {
  const variables = Object.entries({ ...COMMON_ENV, ...env, [TAG]: tag }).map(([name, value]) => `${name}=${value}`);
  return sh`
    if command -v bash >/dev/null; then set -- bash --norc; else set -- sh; fi
    set -- sh -c ${SUPERVISOR.text} ${background ? 'background' : 'foreground'} "$@" -c -- ${command}
    if command -v setsid >/dev/null; then set -- setsid "$@"; else set -- perl -e 'setpgrp; exec @ARGV' "$@"; fi
    command -v "$1" >/dev/null || { echo 'Commands are unavailable: the machine has no setsid.'; echo 126 >&2; exit; }
    cd ${workdir} 2>&1 || { echo 126 >&2; exit; }
    { code=$(export ${variables}; exec "$@" 3>&1 >&5 5>&-); } 5>&1 2>/dev/null
    ${killTagged(tag)}
    echo "$code" >&2`;
}

/** One line that the supervisor turns back into `text`. */
export const inputLine = (text: string): string =>
  `+${text.replaceAll('\\', '\\\\').replaceAll('\n', '\\n').replaceAll('\0', '\\0000')}\n`;
export const END_INPUT_LINE = '.\n';
export const STOP_LINE = '\n';
