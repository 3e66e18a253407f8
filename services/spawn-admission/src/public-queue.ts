// The `brood-spawn` queue, on which outside services put jobs with a stock BullMQ client.
import { cancelReply, type ServiceContext } from '@brood/service';
import {
  type Action,
  type Config,
  ERASED,
  ERASURE_JOBS,
  exceededJsonLimit,
  fieldsOf,
  inexactMetadataIn,
  invalid,
  isRecord,
  isRefusal,
  LIMITS,
  nestsTooDeep,
  type OutsideCommand,
  PassOn,
  parseOrRefuse,
  parsingLossIn,
  principalFieldOf,
  prioritySchema,
  queuePrincipal,
  Refused,
  type RunView,
  refuse,
  refuseLossyJson,
  refuseOversizedJson,
  runIdSchema,
  SPAWN_QUEUE,
  scheduleIdSchema,
  sessionKeySchema,
  shortText,
  without,
} from '@brood/shared';
import type { Job } from '@brood/store';
import { z } from 'zod';
import type { Admission } from './admission.ts';
import { auditJob } from './audit-jobs.ts';
import { erasureActionOf } from './erasure/jobs.ts';

/** Long enough to outlast any stall of a job that has no key of its own. */
const UNKEYED_ANSWER_MS = 24 * 3600 * 1000;
const JOB_RETENTION = { age: 24 * 3600, count: 10_000 };

const JOB_NAMES =
  'spawn, send, withdraw, cancel, retry, decide, schedule, updateSchedule, deleteSchedule, deleteRun, deleteSession, deletePrincipalData, erasure';

const WORKER_OPTIONS = { concurrency: 256, removeOnComplete: JOB_RETENTION };

function actionOf({ name, data }: Job<unknown>): Action {
  if (typeof data === 'string') {
    refuseOversizedJson(data, 'data:');
    refuseLossyJson(data);
  }
  if (!isRecord(data)) return refuse(invalid('invalid_request', 'data: must be an object, in valid JSON.'));
  if (nestsTooDeep(data)) refuse(invalid('too_large', `data: is nested more than ${LIMITS.nestingDepth} levels deep.`));
  const text = JSON.stringify(data);
  refuseOversizedJson(text, 'data:');
  if (Buffer.byteLength(text) > LIMITS.requestBytes)
    refuse(invalid('too_large', `data: is over ${LIMITS.requestBytes} bytes.`));
  if (name === 'spawn') return { type: 'spawn', body: data };
  if (name === 'cancel' || name === 'retry') {
    const { runId } = parseOrRefuse(z.object({ runId: runIdSchema }), data);
    return name === 'cancel'
      ? { type: name, runId, body: principalFieldOf(data) }
      : { type: name, runId, body: without(data, ['runId']) };
  }
  if (name === 'decide') {
    const { approvalId } = parseOrRefuse(z.object({ approvalId: shortText }), data);
    return { type: name, approvalId, body: without(data, ['approvalId']) };
  }
  const erasing = erasureActionOf(name, data);
  if (erasing) return erasing;
  if (name === 'schedule') return { type: 'createSchedule', body: data };
  if (name === 'updateSchedule' || name === 'deleteSchedule') {
    const { scheduleId } = parseOrRefuse(z.object({ scheduleId: scheduleIdSchema }), data);
    if (name === 'deleteSchedule') return { type: name, scheduleId, body: principalFieldOf(data) };
    return { type: name, scheduleId, body: without(data, ['scheduleId']) };
  }
  if (name === 'withdraw') {
    const ids = parseOrRefuse(z.object({ sessionKey: sessionKeySchema, messageId: shortText }), data);
    return { type: name, ...ids, body: principalFieldOf(data) };
  }
  if (name !== 'send') return refuse(invalid('invalid_request', `name: a job must be named one of: ${JOB_NAMES}.`));
  if ('channel' in data) {
    const { channel } = parseOrRefuse(z.object({ channel: shortText }), data);
    return { type: 'channelMessage', channel, body: without(data, ['channel']) };
  }
  const { sessionKey } = parseOrRefuse(z.object({ sessionKey: sessionKeySchema }), data);
  return { type: 'send', sessionKey, body: without(data, ['sessionKey']) };
}

function commandOf(config: Config, job: Job<unknown>): OutsideCommand {
  const principal = queuePrincipal(config);
  // BullMQ's counter starts again when a queue is emptied, so its ids say nothing about being the same request.
  const idempotency = job.opts.jobId
    ? { key: job.opts.jobId, chosen: true }
    : { key: `job ${job.id} ${job.timestamp}`.toWellFormed(), chosen: false, keepMs: UNKEYED_ANSWER_MS };
  try {
    // BullMQ lets a negative priority through.
    const priority = prioritySchema.safeParse(job.priority).data;
    return { from: 'outside', principal, idempotency, priority, action: actionOf(job) };
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    return { from: 'outside', principal, idempotency, action: { type: 'malformed', refusal: error.refusal } };
  }
}

/** Data that stayed text because parsing would lose something still says where its refusal goes. */
function readableDataOf(data: unknown): unknown {
  if (typeof data !== 'string' || exceededJsonLimit(data) || !parsingLossIn(data)) return data;
  // Metadata that was refused for its numbers would go back changed, so it is left out.
  return without(JSON.parse(data), inexactMetadataIn(data) ? ['metadata'] : []);
}

function refusalTargetOf({ name, data, opts }: Job<unknown>): OutsideCommand['refusalTo'] {
  const fields = readableDataOf(data);
  const request = name === 'schedule' && isRecord(fields) ? fields.spawn : fields;
  const { deliverTo, metadata, principal } = fieldsOf(request);
  return { request: { deliverTo, metadata, principal, ...principalFieldOf(fields) }, jobId: opts.jobId };
}

/** Consumes the queue until the returned function is called. */
export function consumePublicQueue({ store }: ServiceContext, admission: Admission): () => Promise<void> {
  const answer = async (job: Job<unknown>): Promise<object> => {
    // A producer that has gone away could not try again, so on a full Redis its job waits and is not refused.
    if (!['cancel', ...ERASURE_JOBS].includes(job.name)) await store.fleet.memory.room();
    const command = { ...commandOf(store.config, job), refusalTo: refusalTargetOf(job) };
    const decide = () =>
      admission.answer(command).catch(async (error) => {
        if (!(error instanceof PassOn)) throw error;
        // A message waits in place, so that the next one does not overtake it.
        const reply = await store.admission.forward(command, error.needs, {
          waitMs: job.name === 'send' ? Infinity : 0,
        });
        if (!isRefusal(reply) || reply.code !== 'unavailable') return reply;
        await job.updateProgress({ waiting: reply.error });
        throw error;
      });
    const reply = await auditJob(store, job.name, command, decide);
    // The repeat of an erased request has brought its text back.
    if (isRefusal(reply) && reply.code === ERASED.code) await job.updateData({ erased: true });
    return job.name === 'cancel' && !isRefusal(reply) ? cancelReply(store, reply as RunView) : reply;
  };
  // One worker, since several would hand a conversation's messages over out of order.
  return store.queues.workPublic(SPAWN_QUEUE, answer, WORKER_OPTIONS);
}
