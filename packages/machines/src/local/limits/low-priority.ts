/**
 * Where Linux groups processes by session (sched(7), "autogroup"), a nice value counts only within a session, so the
 * session is given one too. The kernel takes ten such changes a second, so one that is refused is tried again.
 */
const SCRIPT = `
lower() { echo 19 >/proc/self/autogroup; } 2>/dev/null
if [ -e /proc/self/autogroup ] && ! lower; then
  ( (tries=0; while [ $((tries += 1)) -le 100 ] && /bin/sleep 0.1 && ! lower; do :; done) >/dev/null 2>&1 & )
fi
exec nice -n 19 "$@"`;

/** Goes before a command that leads its own session. It then gets the CPU time that others leave. */
export const AT_LOW_PRIORITY = ['/bin/sh', '-c', SCRIPT, 'brood'];
