import { onTestFinished } from 'vitest';
import { testErasingPrincipal } from '../erasure/principal.ts';
import { startPostgres } from '../support/postgres.ts';

testErasingPrincipal(async () => {
  const server = await startPostgres();
  onTestFinished(server.stop);
  return server;
});
