// Recognises the server-sent events that only add a piece of text, thinking or tool arguments to a reply.

/** The fields whose pieces every API's client joins. */
const TEXT_KEYS = 'content|text|delta|reasoning|reasoning_content|summary|thinking|arguments|partial_json';
const TEXT_KEY = new RegExp(`^(${TEXT_KEYS})$`);
const HAS_TEXT = new RegExp(`"(${TEXT_KEYS})": ?"[^"]`);
/** The event that opens a tool call has arguments too, but is seldom a piece alone. */
const HAS_NAME = /"name": ?"[^"]/;
/** The fields that say what a piece belongs to. */
const LABEL_KEY = /^(type|role|channel|format|thought|(\w+_)?index)$/;
/** A label too, but one that differs in every reply, and would need a pattern each time. */
const ITEM_KEY = 'item_id';

/** An event's data, if it has one line of it. */
const DATA = /^(?:(?!data:).*\r?\n)*data:(.*)\r?\n(?:(?!data:).*\r?\n)*$/;
/** A field whose value is a whole number, or a string that is not empty. */
const FIELD = /"(\w+)": ?(\d+(?![.\w])|"(?!")[^"\\]*(?:\\.[^"\\]*)*")/g;
const JSON_TEXT = String.raw`(?!")[^"\\\0-\x1f]*(?:\\(?:["\\/bfnrt]|u[\da-fA-F]{4})[^"\\\0-\x1f]*)*`;

/** Compiling a pattern costs as much as matching a thousand events. A provider needs a handful. */
const MAX_COMPILED = 256;
const compiled = new Map<string, RegExp>();

type Item = { group: number; id: string };
type Event = { choices?: { delta?: unknown }[]; candidates?: { content?: unknown }[]; delta?: unknown };

/** What an event adds, in chat completions, in Gemini's API, and in the Messages and Responses APIs. */
function deltaOf(event: string): unknown {
  const data = HAS_TEXT.test(event) && !HAS_NAME.test(event) && DATA.exec(event)?.[1];
  if (!data) return undefined;
  try {
    const { choices, candidates, delta }: Event = JSON.parse(data);
    return choices?.map((choice) => choice.delta) ?? candidates?.map(({ content }) => content) ?? delta;
  } catch {
    // The SDK reports it.
    return undefined;
  }
}

/** The keys of all the values in it that say something. */
function filledKeys(value: unknown, key: string, keys: string[] = []): string[] {
  if (value === '' || value == null) return keys;
  if (typeof value !== 'object') keys.push(key);
  else for (const [name, inner] of Object.entries(value)) filledKeys(inner, name, keys);
  return keys;
}

/** The keys of an event's pieces, if it has nothing else. Some servers send each piece of thinking under two names. */
function textKeysOf(event: string): string[] {
  const keys = filledKeys(deltaOf(event), 'delta').filter((key) => !LABEL_KEY.test(key));
  const isThinkingTwice = keys.length === 2 && keys.includes('reasoning') && /_content|text|summary/.test(`${keys}`);
  return (keys.length === 1 || isThinkingTwice) && keys.every((key) => TEXT_KEY.test(key)) ? keys : [];
}

/** Anthropic pads its events with a random number of spaces. */
const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{|]/g, '\\$&').replace(/ *\}/g, ' *\\}');

/**
 * Matches the events that differ from a first one only in their pieces, and in values such as times and token counts,
 * of which a client keeps the last. It is many times quicker than parsing them.
 */
export class DeltaPattern {
  readonly #regExp: RegExp;
  readonly #textKeys: string[];
  readonly #pieceGroups: number[];
  readonly #item: Item | undefined;

  private constructor(regExp: RegExp, textKeys: string[], pieceGroups: number[], item: Item | undefined) {
    this.#regExp = regExp;
    this.#textKeys = textKeys;
    this.#pieceGroups = pieceGroups;
    this.#item = item;
  }

  /** There is none for an event that does more than add a piece. */
  static of(event: string): DeltaPattern | undefined {
    const textKeys = textKeysOf(event);
    if (textKeys.length === 0) return undefined;
    const pieceGroups: number[] = [];
    let item: Item | undefined;
    let [source, end, groups] = ['', 0, 0];
    for (const { 0: field, 1: key = '', 2: value = '', index } of event.matchAll(FIELD)) {
      if (LABEL_KEY.test(key)) continue;
      source += literal(event.slice(end, index + field.length - value.length));
      end = index + field.length;
      if (!value.startsWith('"')) source += '\\d+';
      else if (key !== ITEM_KEY && !textKeys.includes(key)) source += `"(?:${JSON_TEXT})?"`;
      else {
        source += `"(${JSON_TEXT})"`;
        if (key === ITEM_KEY) item = { group: ++groups, id: value.slice(1, -1) };
        else pieceGroups.push(++groups);
      }
    }
    if (pieceGroups.length !== textKeys.length) return undefined;
    source += literal(event.slice(end));
    if (compiled.size >= MAX_COMPILED) compiled.clear();
    const regExp = compiled.get(source) ?? new RegExp(source, 'y');
    compiled.set(source, regExp);
    return new DeltaPattern(regExp, textKeys, pieceGroups, item);
  }

  /** The events of this kind that follow one another from this place on. Their pieces are joined, and stay JSON-escaped. */
  matchAll(text: string, from: number): { count: number; last: string; end: number; pieces: string[] } | undefined {
    const [regExp, item] = [this.#regExp, this.#item];
    const events: RegExpExecArray[] = [];
    regExp.lastIndex = from;
    for (let event = regExp.exec(text); event && (!item || event[item.group] === item.id); event = regExp.exec(text))
      events.push(event);
    const last = events.at(-1);
    if (!last) return undefined;
    const pieces = this.#pieceGroups.map((group) => events.map((event) => event[group]).join(''));
    return { count: events.length, last: last[0], end: last.index + last[0].length, pieces };
  }

  /** A matched event, with these in place of its own pieces. */
  withPieces(event: string, pieces: string[]): string {
    let piece = 0;
    return event.replace(FIELD, (field, key, value) =>
      this.#textKeys.includes(key) && value.startsWith('"') ? `"${key}":"${pieces[piece++]}"` : field,
    );
  }
}
