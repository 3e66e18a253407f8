export * from './offered-parameters.ts';
export * from './output-schema.ts';
export * from './plain-schema.ts';
export * from './schemas.ts';
