/** A form's fields by name, trimmed. Blank ones are left out. */
export type Fields = Partial<Record<string, string>>;

export function fieldsOf(event: Event): Fields {
  event.preventDefault();
  const entries = [...new FormData(event.currentTarget as HTMLFormElement)];
  return Object.fromEntries(entries.map(([name, value]) => [name, String(value).trim() || undefined]));
}

/** Enter sends, and Shift+Enter breaks the line. */
export function submitOnEnter(event: KeyboardEvent): void {
  if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  (event.currentTarget as HTMLTextAreaElement).form?.requestSubmit();
}
