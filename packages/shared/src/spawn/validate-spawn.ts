import { DEFAULT_AGENT_ID } from '../config/agents.ts';
import { isRecord } from '../json.ts';
import { removedBy, toolNotAllowed } from '../policy/tools.ts';
import { forbidden, type Refusal } from '../refusal.ts';
import { faultyParameters, readArguments, without } from '../validation/tool-arguments.ts';
import { CAP_RULES } from './caps.ts';
import type { ParsedSpawn, Spawner, SpawnFacts, SpawnRequest } from './request.ts';
import { RULES } from './rules.ts';
import { type SpawnArgs, spawnSchema } from './schema.ts';
import type { Violation } from './violation.ts';

export type LookUpFacts = (request: ParsedSpawn) => Promise<SpawnFacts>;

const ALL_RULES = [...RULES, ...CAP_RULES];
const DELIVERY_PARAMETERS = ['target', 'channel', 'to', 'threadId', 'replyTo', 'transport'];
/** Dropping one of these would change what was asked, or loosen a limit that the caller wanted. */
const NEVER_DROPPED = ['task', 'placement', 'tools', 'sandbox', 'budget', 'outputSchema', 'attachments'];
/** A correction that repeats a very long task would cost more to read than it saves. */
const MAX_CORRECTION_CHARS = 20_000;

function argumentViolation(coerced: unknown, error: string, faulty: string[]): Violation {
  const delivery = faulty.filter((name) => DELIVERY_PARAMETERS.includes(name));
  const violation: Violation =
    delivery.length > 0
      ? {
          status: 'error',
          code: 'delivery_parameters',
          error: `${delivery.join(', ')}: not accepted. A child answers its requester, who passes the result on.`,
        }
      : { status: 'error', code: 'invalid_arguments', error };
  if (!isRecord(coerced) || faulty.length === 0 || faulty.some((name) => NEVER_DROPPED.includes(name)))
    return violation;
  const fix = without(coerced, faulty) as SpawnArgs;
  const seconds = coerced.runTimeoutSeconds;
  if (typeof seconds === 'number' && seconds > 0 && Number.isSafeInteger(Math.ceil(seconds)))
    fix.runTimeoutSeconds = Math.ceil(seconds);
  return { ...violation, fix };
}

/** The agent that a spawn is for. Naming one that is only a harness is enough to choose that runtime. */
function resolveTarget({ config, parent }: Spawner, args: SpawnArgs): Pick<SpawnRequest, 'args' | 'target'> {
  const { agents, harnesses, acp } = config;
  const { agentId, runtime } = args;
  if (runtime !== 'acp' && (agentId === undefined || agents.has(agentId) || !harnesses.has(agentId))) {
    return { args, target: agents.get(agentId ?? parent?.agent.id ?? DEFAULT_AGENT_ID) };
  }
  const [only] = harnesses.size === 1 ? harnesses.keys() : [];
  return { args: { ...args, runtime: 'acp' }, target: harnesses.get(agentId ?? acp.defaultAgent ?? only ?? '') };
}

async function evaluate(spawner: Spawner, raw: unknown, lookUp: LookUpFacts): Promise<SpawnRequest | Violation> {
  const { coerced, parsed } = readArguments(spawnSchema, raw);
  if (!parsed.ok) return argumentViolation(coerced, parsed.error, faultyParameters(parsed.issues));
  const spawn = { ...spawner, ...resolveTarget(spawner, parsed.value) };
  const request = { ...spawn, facts: await lookUp(spawn) };
  for (const rule of ALL_RULES) {
    const violation = rule(request);
    if (violation) return violation;
  }
  return request;
}

/** Follows fixes until a call is accepted, so a correction that is offered is known to work. */
async function findCorrectedCall(
  spawner: Spawner,
  first: Violation,
  lookUp: LookUpFacts,
): Promise<SpawnArgs | undefined> {
  let { fix } = first;
  for (let fixes = 0; fix && fixes < ALL_RULES.length; fixes++) {
    const result = await evaluate(spawner, fix, lookUp);
    // Attachments stay out of transcripts, so a call that has some cannot be shown.
    if ('args' in result) return fix.attachments || JSON.stringify(fix).length > MAX_CORRECTION_CHARS ? undefined : fix;
    fix = result.fix;
  }
  return undefined;
}

/** Why this session may not spawn at all, if so. */
export function spawnerRefusal({ parent }: Spawner): Refusal | undefined {
  const layer = parent && removedBy(parent, 'sessions_spawn');
  if (!parent || !layer) return undefined;
  return layer === 'depth'
    ? forbidden('max_depth', `This session is at depth ${parent.session.depth}, the limit of subagents.maxSpawnDepth.`)
    : toolNotAllowed('sessions_spawn', layer);
}

/** Checks a spawn against every rule, whichever way it came in. Changes nothing. */
export async function validateSpawn(
  spawner: Spawner,
  raw: unknown,
  lookUp: LookUpFacts,
): Promise<SpawnRequest | Refusal> {
  const result = await evaluate(spawner, raw, lookUp);
  if ('args' in result) return result;
  const { status, code, error } = result;
  return { status, code, error, correctedCall: await findCorrectedCall(spawner, result, lookUp) };
}
