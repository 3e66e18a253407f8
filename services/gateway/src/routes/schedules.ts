import {
  createScheduleSchema,
  mayRead,
  notFound,
  parseOrRefuse,
  principalField,
  principalFieldOf,
  refuse,
  updateScheduleSchema,
} from '@brood/shared';
import { z } from 'zod';
import { askAdmission } from '../admission.ts';
import type { RequestContext, Route } from '../route.ts';
import { pageQuery } from './lookups.ts';

/** Each holds its whole spawn. */
const schedulesQuery = pageQuery.extend({ limit: z.coerce.number().int().min(1).max(100).default(100) });

const idOf = ({ request }: RequestContext): string => request.params.id ?? '';

export const scheduleRoutes: Route[] = [
  {
    method: 'post',
    path: '/v1/schedules',
    summary: 'Have a spawn made at each tick of a cron expression',
    body: createScheduleSchema.extend(principalField.shape),
    status: 201,
    handle: (ctx) => askAdmission(ctx, { type: 'createSchedule', body: ctx.request.body }),
  },
  {
    method: 'get',
    path: '/v1/schedules',
    summary: 'List schedules, newest first',
    query: schedulesQuery,
    async handle(ctx) {
      const { store, principal, request } = ctx;
      const { items, nextCursor } = await store.schedules.page(principal, parseOrRefuse(schedulesQuery, request.query));
      const readable = items.filter((schedule) => mayRead(principal, schedule));
      return {
        schedules: await Promise.all(readable.map((schedule) => ctx.store.schedules.view(schedule))),
        nextCursor,
      };
    },
  },
  {
    method: 'get',
    path: '/v1/schedules/:id',
    summary: 'Read a schedule, with its next tick and its last outcome',
    async handle(ctx) {
      const schedule = await ctx.store.schedules.find(idOf(ctx));
      return schedule && mayRead(ctx.principal, schedule)
        ? ctx.store.schedules.view(schedule)
        : refuse(notFound('The schedule'));
    },
  },
  {
    method: 'patch',
    path: '/v1/schedules/:id',
    summary: 'Change, pause or resume a schedule',
    body: updateScheduleSchema.extend(principalField.shape),
    handle: (ctx) => askAdmission(ctx, { type: 'updateSchedule', scheduleId: idOf(ctx), body: ctx.request.body }),
  },
  {
    method: 'delete',
    path: '/v1/schedules/:id',
    summary: 'Delete a schedule; its runs go on',
    query: principalField,
    handle: (ctx) =>
      askAdmission(ctx, { type: 'deleteSchedule', scheduleId: idOf(ctx), body: principalFieldOf(ctx.request.query) }),
  },
];
