export { RemoteConnection } from './connection/connection.ts';
export { dockerEngine } from './connection/docker.ts';
export { type Script, sh } from './connection/script.ts';
export { MachineLost } from './errors.ts';
export { remoteMachine } from './machine/remote-machine.ts';
export { killTagged } from './machine/supervisor.ts';
export { fetchWork, placeOn, sendWork } from './transfer/transfer.ts';
