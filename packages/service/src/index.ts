export { cancelReply } from './cancel-reply.ts';
export { requireForClaim, requireForSession } from './claim-needs.ts';
export { type LoadedConfig, loadConfig } from './config-file.ts';
export { checkConfigTrust, noteWorkspace, trustConfig } from './config-trust.ts';
export {
  attachmentsFolder,
  dataDirPath,
  firstCommandsFolder,
  guestFolder,
  guestWorkspace,
  prepareDataDir,
  readOrCreateSecret,
  writeFileAtomically,
  writtenSecretsFolder,
} from './data-folder.ts';
export { FULL_DISK_WAIT_MS, isDiskFull } from './full-disk.ts';
export { bearerOf } from './http-server.ts';
export { installationId } from './installation-id.ts';
export { createLogger, type Logger } from './logger.ts';
export type { Metrics } from './metrics.ts';
export type { CallObserver, ModelCallReport } from './observe/call-observer.ts';
export { type RunningServices, type RunOptions, runServices } from './run-services.ts';
export type { Service, ServiceContext, ServiceModule } from './service.ts';
export { stopOnSignal } from './signals.ts';
export { storageRefusal } from './stored-files.ts';
export { workingFolderOf } from './working-folder.ts';
