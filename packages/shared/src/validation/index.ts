export * from './coerce-arguments.ts';
export * from './text-fields.ts';
export * from './tool-arguments.ts';
export * from './validate.ts';
