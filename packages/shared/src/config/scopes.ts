export const SCOPES = [
  'operator.admin',
  'operator.write',
  'operator.read',
  'operator.sessions.write',
  'operator.sessions.read',
] as const;
export type Scope = (typeof SCOPES)[number];
