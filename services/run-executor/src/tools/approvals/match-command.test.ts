import { expect, test } from 'vitest';
import { mayRunCommand } from './match-command.ts';

const PUSHES = [
  'git push',
  'git  push origin main --force',
  ...['true; ', 'true && ', 'false || ', 'true | ', 'true & ', 'true\n', '! ', 'time '].map(
    (lead) => `${lead}git push`,
  ),
  '(git push)',
  '{ git push; } > log',
  'if true; then git push; fi',
  'for a in 1; do git push; done',
  'f() { git "$@"; }; f push',
  'echo $(git push)',
  'echo "`git push`"',
  'cat <(git push)',
  'cat <<EOF\n$(git push)\nEOF',
  `echo "\${x:-$(git push)}"`,
  'x=$(git push)',
  `x='a[$(git push)]'; echo $((x))`,
  `g'i't "pu"sh`,
  'g\\it pu\\\nsh',
  "git $'\\x70ush'",
  'git pu{s,}h',
  'git pus?',
  'HOME=git; ~ push',
  `x='a[$(git pu'; x+='sh)]'; ((x))`,
  `x='$(git pu'; x+='sh)'; echo \${x@P}`,
  '/usr/bin/gi[t] push',
  `git\${IFS}push`,
  'a=git; $a push',
  'git "$verb"',
  '/usr/bin/git push',
  '/usr/lib/git-core/git-push origin',
  'git -C ../other --no-pager -c a.b=c push',
  'git -c alias.up=push up',
  'git -c help.autocorrect=1 psuh',
  'GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=alias.up GIT_CONFIG_VALUE_0=push git up',
  'GIT_EDITOR="git push" git commit',
  ...['env', 'env -i A=1', 'sudo -u me', 'timeout 5', 'nice -n 1', 'command', 'exec', 'nohup'].map(
    (w) => `${w} git push`,
  ),
  'env $COMMAND',
  'env -S "git push"',
  'watch "echo $more"',
  "sh -c 'git push'",
  `/bin/bash -ec 'cd a; sh -c "g\\it push"'`,
  `sh -c 'x=gi; \${x}t pu""sh'`,
  'sh -c "$script"',
  'bash release.sh',
  'bash release.sh -c true',
  'echo Z2l0IHB1c2g= | base64 -d | sh',
  'bash',
  'eval "git pu"sh',
  '. ./release',
  'command source release',
  'echo push | xargs git',
  'cat commands | xargs -n2 env',
  'find . -name push -exec git {} \\;',
  `python3 -c "import os; os.system('git push')"`,
  'python3 <<EOF\nsubprocess.run(["git", "push"])\nEOF',
  'echo "git push" > run; chmod +x run; ./run',
  'git push "unclosed',
  'ls "unclosed',
  `${'( '.repeat(5000)}ls${' )'.repeat(5000)}`,
];

const OTHERS = [
  'git status && git diff --stat | head -20',
  'git add . && git commit -m "Don\'t retry twice"',
  'git add src/*.ts',
  'git pull; echo push',
  'cd "$HOME" && ls $PWD 2>&1',
  'grep -rn "git push" docs 2>/dev/null',
  'npm test -- --reporter dot > out.txt',
  "sh -c 'npm test'",
  'find . -name "*.ts" | xargs wc -l',
  'which bash',
  'now=$(date)',
  '# git push\nls',
];

test('a command is found however it is chained, quoted or wrapped', () => {
  expect(PUSHES.filter((text) => !mayRunCommand('git push', text))).toEqual([]);
});

test('everyday commands that cannot run it are let through', () => {
  expect(OTHERS.filter((text) => mayRunCommand('git push', text))).toEqual([]);
});

test.each([
  ['rm -rf', 'rm -f -r build', true],
  ['rm -rf', 'rm build -fvR', true],
  ['rm -rf', 'rm -f build', false],
  ['git push --force*', 'git push --force-with-lease', true],
  ['git push --force', 'git push --forc', true],
  ['git push --force', 'git push origin', false],
  ['git push *', 'git push', true],
  ['terraform', 'cd infra && ./bin/terraform apply', true],
  ['echo', 'echo hello', true],
  ['*', 'ls', true],
])('the pattern %j for %j: %s', (pattern, text, expected) => {
  expect(mayRunCommand(pattern, text)).toBe(expected);
});
