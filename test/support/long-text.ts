export const long = (name, chars = 300_000) => `${name} ${'x'.repeat(chars)} end of ${name}`;
