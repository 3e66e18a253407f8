import { useLayoutEffect, useRef } from 'preact/hooks';
import { fieldsOf } from '../components/form.ts';
import { ErrorMessage } from '../components/states.tsx';
import { signIn, signInProblem } from '../data/api.ts';
import { useTitle } from '../data/hooks.ts';
import logo from '../icon.svg';

export function SignInPage() {
  useTitle('Sign in');
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => field.current?.focus(), []);
  return (
    <main class="sign-in">
      <form class="card stack" onSubmit={(event) => signIn(fieldsOf(event).token ?? '')}>
        <img src={logo} alt="" />
        <h1>Sign in to Brood</h1>
        <label>
          Token
          <input ref={field} name="token" type="password" autocomplete="current-password" required />
        </label>
        <ErrorMessage error={signInProblem.value} />
        <button type="submit" class="primary">
          Sign in
        </button>
        <p class="muted">
          <code>brood info</code> prints the admin token. This browser keeps it until you sign out.
        </p>
      </form>
    </main>
  );
}
