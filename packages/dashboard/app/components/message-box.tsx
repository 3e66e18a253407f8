import type { ComponentChildren } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { ATTACHABLE_TYPES, type Draft } from '../data/draft.ts';
import { submitOnEnter } from './form.ts';
import { IconButton } from './icon.tsx';
import { ErrorMessage } from './states.tsx';

function AttachedFile({ file, onRemove }: { file: File; onRemove(): void }) {
  const url = useMemo(() => URL.createObjectURL(file), [file]);
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return (
    <li>
      {file.type.startsWith('image/') && <img src={url} alt="" />}
      <span class="name">{file.name}</span>
      <IconButton name="close" label={`Remove ${file.name}`} onClick={onRemove} />
    </li>
  );
}

/** Takes files that are dropped anywhere on the page, which the browser would otherwise leave the page to open. */
function useDroppedFiles(onFiles: (files: File[]) => void): boolean {
  const [isDragging, setDragging] = useState(false);
  useEffect(() => {
    const listening = new AbortController();
    const onDrag = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes('Files')) return;
      event.preventDefault();
      setDragging(event.type === 'dragover');
      if (event.type === 'drop') onFiles([...event.dataTransfer.files]);
    };
    for (const type of ['dragover', 'dragleave', 'drop'] as const) addEventListener(type, onDrag, listening);
    return () => listening.abort();
  }, []);
  return isDragging;
}

export const focusMessageBox = (): void => document.querySelector<HTMLElement>('.message-box textarea')?.focus();

/** For a button that goes once it is pressed, after which keys would be taken for shortcuts. */
export function returnToMessageBox(): void {
  // It would bring up a phone's keyboard.
  if (!matchMedia('(pointer: coarse)').matches) focusMessageBox();
}

interface MessageBoxProps {
  draft: Draft;
  placeholder: string;
  autofocus?: boolean;
  required?: boolean;
  /** The controls at its end. */
  children?: ComponentChildren;
}

/** Edits a draft, inside the form that sends it. */
export function MessageBox({ draft, placeholder, autofocus, required, children }: MessageBoxProps) {
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const [problem, setProblem] = useState<string>();
  const attach = (files: File[]) => {
    setProblem(draft.attach(files));
    field.current?.focus();
  };
  const isDragging = useDroppedFiles(attach);
  useLayoutEffect(() => {
    const element = field.current;
    const focus = () => element?.focus();
    if (autofocus || draft.wantsFocus) focus();
    draft.wantsFocus = false;
    element?.setSelectionRange(element.value.length, element.value.length);
    // After a click on the form's button, the next keys must not be taken for shortcuts.
    element?.form?.addEventListener('submit', focus);
  }, []);

  function onPaste(event: ClipboardEvent): void {
    const { files = [], types = [] } = event.clipboardData ?? {};
    // Office programs put a picture of the copied text beside it.
    if (files.length === 0 || (types.includes('text/plain') && types.includes('text/html'))) return;
    event.preventDefault();
    attach([...files]);
  }
  function onPick({ currentTarget }: { currentTarget: HTMLInputElement }): void {
    attach([...(currentTarget.files ?? [])]);
    currentTarget.value = '';
  }

  const files = draft.files.value;
  return (
    <>
      <ErrorMessage error={problem} />
      <div class={isDragging ? 'message-box dragging' : 'message-box'}>
        {files.length > 0 && (
          <ul aria-label="Attachments">
            {files.map((file) => (
              <AttachedFile key={file} file={file} onRemove={() => draft.detach(file)} />
            ))}
          </ul>
        )}
        <textarea
          ref={field}
          aria-label="Message"
          placeholder={placeholder}
          required={required || files.length > 0}
          value={draft.text.value}
          onInput={({ currentTarget }) => {
            draft.setText(currentTarget.value);
            setProblem(undefined);
          }}
          onKeyDown={submitOnEnter}
          onPaste={onPaste}
        />
        <div class="row">
          <input ref={picker} type="file" hidden multiple accept={ATTACHABLE_TYPES.join()} onChange={onPick} />
          <IconButton name="attach" label="Attach images or PDFs" onClick={() => picker.current?.click()} />
          {children}
        </div>
      </div>
    </>
  );
}
