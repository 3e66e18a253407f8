import { VENDORS } from '@brood/shared';

/** Blanks a developer's own provider keys, for a test in which doctor would otherwise call those providers. */
export const NO_PROVIDER_VARIABLES = Object.fromEntries(
  Object.values(VENDORS)
    .flatMap(({ variables, enabledBy = [] }) => [...(variables.apiKey ?? []), ...enabledBy])
    .map((name) => [name, '']),
);
