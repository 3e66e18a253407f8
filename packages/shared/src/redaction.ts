// Keeps secrets out of text that others will read.

export const REDACTED = '[redacted]';

/** A shorter value is a switch or a placeholder, and hiding it would garble ordinary words. */
const MIN_SECRET_CHARS = 8;
const CREDENTIAL_NAME = /((api|access|private|secret)[_-]?key|token|secret|password|_pat|authorization|cookie)$/i;

/** What the configuration gives to a program or a server. */
type ProgramSettings = { env?: Record<string, string>; headers?: Record<string, string> };

const valuesOf = ({ env, headers }: ProgramSettings, isSecret: (name: string) => boolean): string[] =>
  Object.entries({ ...env, ...headers }).flatMap(([name, value]) =>
    isSecret(name) ? value.replace(/^(Bearer|Basic) /i, '') : [],
  );

const credentialsOf = (given: ProgramSettings): string[] => valuesOf(given, (name) => CREDENTIAL_NAME.test(name));

/** Each as it is and as JSON quotes it. The longest come first, since one may hold another. */
const spellingsOf = (secrets: Iterable<string>, minChars = MIN_SECRET_CHARS): string[] =>
  [...secrets]
    .filter((secret) => secret.length >= minChars)
    .sort((a, b) => b.length - a.length)
    .flatMap((secret) => [JSON.stringify(secret).slice(1, -1), secret]);

const hide = (text: string, spellings: string[]): string =>
  spellings.reduce((hidden, secret) => hidden.replaceAll(secret, REDACTED), text);

export const withoutSecrets = (text: string, secrets: Iterable<string>, minChars?: number): string =>
  hide(text, spellingsOf(secrets, minChars));

/** For a program's errors, which often quote its settings: hides every value that it was given. */
export const withoutSettings = (text: string, given: ProgramSettings): string =>
  withoutSecrets(
    text,
    valuesOf(given, () => true),
  );

/** For its results, in which a configured path or name must survive: hides the values named like credentials. */
export const withoutCredentials = (text: string, given: ProgramSettings): string =>
  withoutSecrets(text, credentialsOf(given));

/** `withoutCredentials` for text that comes in pieces, any two of which may divide a credential between them. */
export class CredentialFilter {
  readonly #spellings: string[];
  readonly #longest: number;
  #held = '';

  constructor(given: ProgramSettings) {
    this.#spellings = spellingsOf(credentialsOf(given));
    this.#longest = Math.max(0, ...this.#spellings.map(({ length }) => length));
  }

  /** What can be shown now. An end that may yet turn out to be a credential is held back. */
  add(piece: string): string {
    const text = this.#held + piece;
    let safe = text.length;
    for (let at = safe - 1; at >= 0 && at > safe - this.#longest; at--) {
      const crosses = (secret: string) =>
        at + secret.length > safe && secret.startsWith(text.slice(at, at + secret.length));
      if (this.#spellings.some(crosses)) safe = at;
    }
    this.#held = text.slice(safe);
    return hide(text.slice(0, safe), this.#spellings);
  }

  /** What was held back, now that no more follows it. */
  end(): string {
    const rest = hide(this.#held, this.#spellings);
    this.#held = '';
    return rest;
  }
}
