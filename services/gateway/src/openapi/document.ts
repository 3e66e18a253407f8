import { principalField } from '@brood/shared';
import { z } from 'zod';
import { readsAsGuest } from '../named-principal.ts';
import type { Route } from '../route.ts';
import { components } from './common.ts';
import { DELIVERIES } from './deliveries.ts';
import { RESPONSES } from './responses.ts';

const PARAMETER = /:(\w+)/g;
const IDEMPOTENCY_KEY = {
  name: 'Idempotency-Key',
  in: 'header',
  description: 'A repeat gets the first answer. The same key with another body gets 409.',
  schema: { type: 'string' },
};

/** As input, an object may have more fields than are named, which lets answers grow without breaking clients. */
const OPTIONS = { io: 'input', unrepresentable: 'any' } as const;

const uri = (id: string) => `#/components/schemas/${id}`;
const json = (schema: object) => ({ 'application/json': { schema } });
const embedded = ({ $schema: _dialect, $id: _id, ...schema }: z.core.JSONSchema.BaseSchema) => schema;

function parametersOf(route: Route): object[] {
  const { method, path, query } = route;
  const { properties = {}, required = [] } = query ? z.toJSONSchema(query, OPTIONS) : {};
  const forGuest = readsAsGuest(route) ? z.toJSONSchema(principalField, OPTIONS).properties : {};
  return [
    ...[...path.matchAll(PARAMETER)].map(([, name]) => ({
      name,
      in: 'path',
      required: true,
      schema: { type: 'string' },
    })),
    ...Object.entries({ ...properties, ...forGuest }).map(([name, schema]) => ({
      name,
      in: 'query',
      required: required.includes(name),
      schema,
    })),
    ...(method === 'post' ? [IDEMPOTENCY_KEY] : []),
  ];
}

function operationOf(route: Route): object {
  const { method, path, summary, body, status = 200, streams } = route;
  const response = RESPONSES[`${method} ${path}`];
  const id = response && components.get(response)?.id;
  const content = streams
    ? { [streams]: { schema: { type: 'string' } } }
    : json(id ? { $ref: uri(id) } : { type: 'object' });
  return {
    operationId:
      method +
      path
        .replace('/v1', '')
        .replace(/\W+(\w)/g, (gap, letter) => (gap.includes(':') ? 'By' : '') + letter.toUpperCase()),
    summary,
    parameters: parametersOf(route),
    requestBody: body && {
      required: !body.safeParse(undefined).success,
      content: json(embedded(z.toJSONSchema(body, OPTIONS))),
    },
    responses: {
      [status]: { description: 'Success', content },
      default: { description: 'A refusal', content: json({ $ref: uri('Refusal') }) },
    },
  };
}

/** The headers of Standard Webhooks. */
const SIGNATURE_HEADERS = Object.entries({
  'webhook-id': 'The deliveryId',
  'webhook-timestamp': 'Seconds since 1970',
  'webhook-signature': "`v1,` and the HMAC-SHA256, in base64, of id.timestamp.body under the webhook's secret",
}).map(([name, description]) => ({ name, in: 'header', required: true, description, schema: { type: 'string' } }));

function webhookOf({ summary, schema }: { summary: string; schema: z.ZodType }): object {
  const post = {
    summary,
    description: 'On a queue, this is the data of a job that is named after its type. It may come more than once.',
    security: [],
    parameters: SIGNATURE_HEADERS,
    requestBody: { required: true, content: json({ $ref: uri(components.get(schema)?.id ?? '') }) },
    responses: { '2XX': { description: 'Taken. After any other answer it is sent again.' } },
  };
  return { post };
}

export function describe(routes: Route[]): object {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.path.replace(PARAMETER, '{$1}');
    paths[path] = { ...paths[path], [route.method]: operationOf(route) };
  }
  const { schemas } = z.toJSONSchema(components, { ...OPTIONS, uri });
  return {
    openapi: '3.1.0',
    info: { title: 'Brood', description: 'Durable sub-agent orchestration.', version: '1' },
    security: [{ token: [] }],
    paths,
    webhooks: Object.fromEntries(Object.entries(DELIVERIES).map(([type, delivery]) => [type, webhookOf(delivery)])),
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
      schemas: Object.fromEntries(Object.entries(schemas).map(([id, schema]) => [id, embedded(schema)])),
    },
  };
}
