import { crc32 } from 'node:zlib';

/** The hash tag keeps every key in one cluster slot. Public queues lie outside it. */
export const PREFIX = '{brood}:';
/** BullMQ's prefix for the public queues: its default, which in a cluster must also put them in our slot. */
export const publicQueuesPrefix = (inCluster: boolean): string => (inCluster ? 'bull:{brood}' : 'bull');

/** Agendas are named after the service that works through them. */
export const AGENDAS = [
  'run-executor',
  'completion-announcer',
  'spawn-admission',
  'worktree-provisioner',
  'placement',
] as const;
export const TURNS: AgendaName = 'run-executor';
export type AgendaName = (typeof AGENDAS)[number];

export const under = (space: string) => (id: string) => `${PREFIX}${space}:${id}`;

/** What belongs to one tree, and could move to a shard with it. */
export const treeKeys = {
  /** Hash: `RUN_FIELDS`, a long `task`, its `session`'s key, `final` once it is, and its timeline. */
  run: under('run'),
  /** Sorted by creation, as `indexEntry` members: a session's own runs, and those of a tree below its top. */
  runsOfSession: under('own'),
  runsOfTree: under('tree'),
  /** Hash: `v`, `data`, `live`, and `movedUpTo` (see moves.lua). */
  session: under('session'),
  /** List of the entries that have not moved to the history database, and the number of those that have. */
  transcript: under('transcript'),
  transcriptOffset: under('offset'),
  /** Hash, by a transcript's id: its session's files that have not moved, and `FILES_VERSION`. */
  files: under('files'),
  /** List of mail. */
  inbox: under('inbox'),
  /** Hash: the `weight` of an inbox, and the threshold (`alarm`) at which its run is woken. */
  inboxWeight: under('scale'),
  /** Set of the runs that have yet to send a run their results. */
  pending: under('pending'),
  /** Hash of what a run keeps outside its transcript until it ends. */
  stash: under('stash'),
  /** Hash of the counts that a session's caps are checked against. */
  counters: under('counters'),
  /** Hash: a ledger. */
  account: under('account'),
  /** A call of a queue tool, until it is answered. */
  toolJob: under('tool-job'),
  /** Sorted sets of the runs that a session controls: unfinished, ended, and ended but not delivered. */
  active: under('active'),
  ended: under('ended'),
  undelivered: under('undelivered'),
  /** Stream of a root session's events, which exists only while it is watched. Also their channel. */
  events: under('events'),
  /** Hash: how many more runs must end, for each wait of a run's tool calls. */
  latches: under('latches'),
};

export const globalKeys = {
  format: `${PREFIX}format`,
  /**
   * The runs that are in Redis, sorted by creation as `indexEntry` members: `all`, `unfinished`, each outcome but `done`, `by:` any agent but the
   * default one, `of:` a principal that can see only its own, `for:` what a run waits for or `saving`, and `stuck` deliveries.
   */
  runs: under('runs'),
  /**
   * In the same order: `all`, `by:`, `of:` any principal but the admin, and for those not hidden `listed` and `listed:` a principal.
   * `used` and `used:` have those too, by the time of their last use.
   */
  sessions: under('sessions'),
  groups: `${PREFIX}groups`,
  /** These are described in usage.lua. */
  usage: `${PREFIX}usage`,
  usageMoving: `${PREFIX}usage-moving`,
  usageEpoch: `${PREFIX}usage-epoch`,
  /** These are described in moves.lua. */
  moves: `${PREFIX}moves`,
  moving: `${PREFIX}moving`,
  departures: `${PREFIX}departures`,
  /** Hash: a session's key to its number of tombstones. While it has any, what the database has under it is not read. */
  deleting: `${PREFIX}deleting`,
  /** Hash: a transcript's id to the number of forks in Redis that share it. */
  sharers: `${PREFIX}sharers`,
  /** The id of the history database. */
  database: `${PREFIX}database`,
  /** Hash: thread id to the session bound to it. */
  threads: `${PREFIX}threads`,
  /** Hash: checkout path to the session that owns it. */
  worktrees: `${PREFIX}worktrees`,
  /** Hash: id to a project that was registered by hand. */
  projects: `${PREFIX}projects`,
  /** Hash: `v`, `data`. */
  schedule: under('schedule'),
  /** Sorted by creation, as `indexEntry` members: `all`, and `of:` each principal. */
  schedules: under('schedules'),
  /** Pending approvals, sorted by creation: `all`, `of:` a principal, `tree:` a tree, and `in:` a session or below it. */
  approvals: under('approvals'),
  /** Set of the ids of the machines that sessions have, or are about to. */
  machines: `${PREFIX}machines`,
  /** Set of a principal's unfinished runs. */
  backlog: under('backlog'),
  /** The answer to a request that was made with an idempotency key. */
  answer: under('answer'),
  /** A text that many transcripts refer to by its hash. It expires once none uses it. */
  sharedText: under('shared-text'),
  outbound: under('outbound'),
  /** List of the ids of outbounds that must keep their order. Only the first is being sent. */
  orderedOutbounds: under('outbound-line'),
  /** Hash: principal id to its record. */
  principals: `${PREFIX}principals`,
  /** Hash: the hash of a token to its principal's id, and for one that a rotation made, its generation and that request's hash. */
  tokens: `${PREFIX}tokens`,
  /** Hash: the ledger of a principal's day or month, and the `cap` that an admin last set in it. */
  periodAccount: under('spent'),
  /** Sorted by time, as `indexEntry` members that end in their JSON. */
  audit: `${PREFIX}audit`,
  /** Exists while a cookie for Bull Board that was given up could still be valid. */
  signedOut: under('signed-out'),
  /** Hash: process id to its `Member`. */
  fleet: `${PREFIX}fleet`,
  /** Hash: process id to its `Profile`. */
  profiles: `${PREFIX}profiles`,
  /** Hash: the `process` that loaded a configuration last, and what that `offers`. */
  latestConfig: `${PREFIX}latest-config`,
  /** Hash: what `Installation` keeps. */
  installation: `${PREFIX}installation`,
  /** Hash: a data folder's id to the hash of the admin token that was generated there. */
  adminTokens: `${PREFIX}admin-tokens`,
  /** These are described in folders.lua. */
  folders: `${PREFIX}folders`,
  foldersOfData: under('folders-of'),
  /** Hash: a guest's id to that of the data folder which holds its own workspace. */
  guestFolders: `${PREFIX}folder-of-guest`,
  folderAtPath: `${PREFIX}folder-at`,
  /** Hash: member to the token of the claim on it. */
  held: under('held'),
  /** Sorted set of an agenda's members by when they are due. */
  timers: under('timers'),
  /** Hash: permit to the process that holds it. */
  permits: under('permits'),
  /** These are described in providers.lua. */
  throttles: `${PREFIX}throttles`,
  callTimes: `${PREFIX}call-times`,
  awaitedProviders: `${PREFIX}awaited`,
  awaitedModels: under('awaited'),
  providerQueued: under('provider-queued'),
  /** A hash of the model settings that the last executor started with. */
  modelSettings: `${PREFIX}model-settings`,
  /** By the hash of a prompt's prefix, and only for minutes: see prompt-caches.ts. */
  promptCache: under('prompt-cache'),
  /** BullMQ's prefix for the queues between services. */
  internalQueues: `${PREFIX}bull`,
};

/** Those that only the scripts use, and describe. */
export const scriptKeys = {
  ready: under('ready'),
  again: under('again'),
  passed: under('passed'),
  folderMarks: `${PREFIX}folder-marks`,
  folderHolders: under('folder-holders'),
  flows: `${PREFIX}flows`,
  light: `${PREFIX}light`,
  lane: under('lane'),
  laneQueue: under('line'),
  lost: under('lost'),
  failures: under('failures'),
  retries: under('retries'),
  parked: under('parked'),
  replay: under('replay'),
  head: `${PREFIX}head`,
  grace: `${PREFIX}grace`,
  server: `${PREFIX}server`,
  waiters: under('waiters'),
  providerWoken: under('provider-woken'),
  providerFlows: under('provider-flows'),
  providerFlow: under('provider-flow'),
};

export const channels = {
  /** A live process listens here, which is also how the others know that it lives. */
  process: under('process'),
  /** A run has become final, or has paused. */
  run: under('settled'),
  broadcast: `${PREFIX}broadcast`,
};

/** Sorts by time as text, so that a page's last member is an exact cursor. */
export const indexEntry = (createdAt: number, id: string): string => `${createdAt.toString(36).padStart(9, '0')}${id}`;
export const idOfIndexEntry = (entry: string): string => entry.slice(9);
export const timeOfIndexEntry = (entry: string): number => Number.parseInt(entry.slice(0, 9), 36) || 0;

/** Few enough to stay small, and enough that a batch of moves seldom refuses a commit that has nothing to do with it. */
export const departureBucket = (name: string): string => String(crc32(name) % 4096);

export const SESSION_FIELDS = ['v', 'data', 'live'] as const;

/** A field that rises with each file that is stored. */
export const FILES_VERSION = 'v';

/** The members of `moves` are the keys of sessions, and those of answers with this prefix. */
const ANSWER_MOVE = 'answer:';
export const moveOfAnswer = (key: string): string => ANSWER_MOVE + key;
export const answerOfMove = (member: string): string | undefined =>
  member.startsWith(ANSWER_MOVE) ? member.slice(ANSWER_MOVE.length) : undefined;
