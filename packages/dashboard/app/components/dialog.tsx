import type { ComponentChildren } from 'preact';
import { useId, useLayoutEffect, useRef } from 'preact/hooks';
import { useAction } from '../data/hooks.ts';
import { type Fields, fieldsOf } from './form.ts';
import { IconButton } from './icon.tsx';
import { ErrorMessage } from './states.tsx';

interface DialogProps {
  title: string;
  wide?: boolean;
  onClose(): void;
  children: ComponentChildren;
}

/** Open for as long as it is drawn. The browser keeps the focus inside it, and gives it back. */
export function Dialog({ title, wide, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    element?.querySelector<HTMLInputElement>('input:focus')?.select();
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} class={wide ? 'wide' : ''} aria-labelledby={titleId} onClose={onClose}>
      <h2 id={titleId}>{title}</h2>
      {children}
      <IconButton name="close" label="Close" onClick={onClose} />
    </dialog>
  );
}

interface FormDialogProps extends DialogProps {
  verb: string;
  danger?: boolean;
  onSubmit(fields: Fields): Promise<unknown>;
}

export function FormDialog({ verb, danger, onSubmit, children, ...dialog }: FormDialogProps) {
  const action = useAction();
  const submit = (event: Event) => {
    const fields = fieldsOf(event);
    void action.run(() => onSubmit(fields).then(dialog.onClose));
  };
  return (
    <Dialog {...dialog}>
      <form class="stack" onSubmit={submit}>
        {children}
        <ErrorMessage error={action.error} />
        <div class="row end">
          {/* It comes first and so has the focus: a stray Enter destroys nothing. */}
          {danger && (
            <button type="button" onClick={dialog.onClose}>
              Go back
            </button>
          )}
          <button type="submit" class={danger ? 'danger' : 'primary'} aria-busy={action.busy}>
            {verb}
          </button>
        </div>
      </form>
    </Dialog>
  );
}
