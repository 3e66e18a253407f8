// The child that relaunch.js starts. The channel closes when the launcher dies, and then `kill -9` must reach us too.
const die = () => process.kill(process.pid, 'SIGKILL');

if (!process.connected) die();
process.once('disconnect', die);
process.channel.unref();

await import('./brood.js');
