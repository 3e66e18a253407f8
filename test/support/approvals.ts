import { expect } from 'vitest';

/** The pending approvals, once there are exactly so many. */
export async function pending(api, count = 1, query = '') {
  let approvals = [];
  const list = async () => {
    ({ approvals } = await api.ok('GET', `/v1/approvals${query}`));
    return approvals;
  };
  await expect.poll(list).toHaveLength(count);
  return approvals;
}

export const decide = (api, { id }, body) => api.request('POST', `/v1/approvals/${id}`, body);
export const allow = (api, { id }, scope) => api.ok('POST', `/v1/approvals/${id}`, { decision: 'allow', scope });
export const statusOf = async (api, { id }) => (await api.ok('GET', `/v1/approvals/${id}`)).status;
