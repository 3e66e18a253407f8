import { useEffect, useRef } from 'preact/hooks';

const TYPING_PAUSE_MS = 200;
/** The longest query that the API takes. */
const MAX_CHARS = 256;

interface SearchBoxProps {
  id?: string;
  label: string;
  value: string;
  /** Called when typing pauses. */
  onSearch(text: string): void;
}

export function SearchBox({ id, label, value, onSearch }: SearchBoxProps) {
  const input = useRef<HTMLInputElement>(null);
  const typing = useRef<{ timer?: number; sent?: string; onSearch: typeof onSearch }>({ onSearch }).current;
  typing.onSearch = onSearch;
  useEffect(() => {
    // Its own search comes back as the value, by when more may have been typed.
    if (input.current && value !== typing.sent) input.current.value = value;
    typing.sent = value;
  }, [value]);
  useEffect(() => () => clearTimeout(typing.timer), []);
  const onInput = () => {
    clearTimeout(typing.timer);
    typing.timer = window.setTimeout(() => {
      typing.sent = input.current?.value.trim() ?? '';
      typing.onSearch(typing.sent);
    }, TYPING_PAUSE_MS);
  };
  return (
    <input
      ref={input}
      id={id}
      type="search"
      aria-label={label}
      placeholder={label}
      maxLength={MAX_CHARS}
      onInput={onInput}
    />
  );
}
