/** A form's fields by name, trimmed. Blank ones are left out. */
export type Fields = Partial<Record<string, string>>;

export function fieldsOf(event: Event): Fields {
  event.preventDefault();
  const entries = [...new FormData(event.currentTarget as HTMLFormElement)];
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim() || undefined]));
}

const IME_KEY_CODE = 229;

/** Enter sends, and Shift+Enter breaks the line. */
export function submitOnEnter(event: KeyboardEvent): void {
  // Safari ends a composition before the Enter that confirms it, and marks that key only by its code.
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing || event.keyCode === IME_KEY_CODE) return;
  event.preventDefault();
  (event.currentTarget as HTMLTextAreaElement).form?.requestSubmit();
}
