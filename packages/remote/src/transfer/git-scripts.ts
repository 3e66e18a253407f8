/**
 * The git steps of a transfer, which are the same on both sides. A checkout's state is a few lines of text:
 *
 *   head <ref or commit>
 *   staged <tree>
 *   files <tree>          what `git add --all` would stage
 *   ref <object> <name>   for each branch and tag
 *   stash <commit>        oldest first
 *   folder <tree> <name>  see `nested-repositories.ts`
 *
 * A checkout's configuration can name commands, so it is read only by `checkout_git`: plumbing that opens no file's
 * content, with hooks off. `shadow_git` does all else, in a git directory of our own that shares only the objects.
 */
import { type ObjectFormat, PLACED_HISTORY_COMMITS } from '@brood/shared';
import { type Script, sh } from '../connection/script.ts';
import { FOLDERS } from './nested-repositories.ts';

/**
 * Starts every script. `$own` holds our marker files: "agreed" is the state last synced, "incoming" a state being
 * applied, "disabled" what the sandbox made of "agreed", and "planted" says that the first transfer finished. A script
 * whose caller died runs on, hence the lock.
 */
export const prelude = (root: string, stateDir: string, format: ObjectFormat): Script => sh`
set -e
root=${root} own=${stateDir} format=${format}
export LC_ALL=C GIT_CONFIG_NOSYSTEM=1 GIT_CONFIG_GLOBAL=/dev/null GIT_ATTR_NOSYSTEM=1 GIT_NO_REPLACE_OBJECTS=1
export GIT_ALLOW_PROTOCOL= GIT_COMMITTER_NAME=Brood GIT_COMMITTER_EMAIL=brood@localhost
export GIT_AUTHOR_NAME=Brood GIT_AUTHOR_EMAIL=brood@localhost HOME=/nonexistent XDG_CONFIG_HOME=
[ -d "$own" ] || mkdir -p "$own"
exec 9>>"$own/lock"
if command -v flock >/dev/null; then flock 9; rm -rf "$own"/tmp.*; fi
tmp=$(mktemp -d "$own/tmp.XXXXXX")
trap 'rm -rf "$tmp"' EXIT

checkout_git() { git --git-dir="$root/.git" -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
shadow_git() { GIT_OBJECT_DIRECTORY="$root/.git/objects" git --git-dir="$tmp" --work-tree="$root" "$@"; }
note() { printf '%s\n' "$2" >"$tmp/note"; mv -f "$tmp/note" "$own/$1"; }
field() { printf '%s\n' "$2" | sed -n "s/^$1 //p"; }
# Filters names that end in NUL. In our sandbox, a device stands in for a hidden secret file.
unhidden() { xargs -0 sh -c 'for file; do [ -c "$file" ] && [ ! -L "$file" ] || printf "%s\000" "$file"; done' sh; }`;

/** Enters the checkout, and sets up `shadow_git`. */
const ENTER = sh`
[ -d "$root/.git" ] && [ ! -L "$root/.git" ] || { echo "$root is no longer a git checkout" >&2; exit 1; }
cd "$root"
mkdir "$tmp/refs" "$tmp/info"
echo 'ref: refs/heads/none' >"$tmp/HEAD"
printf '[core]\nrepositoryFormatVersion=1\nsafecrlf=false\nsplitIndex=false\n[extensions]\nobjectFormat=%s\n' $format >"$tmp/config"
for name in .git/info/exclude .git/shallow .git/sharedindex.*; do
  [ ! -f "$name" ] || ln -s "$root/$name" "$tmp/\${name#.git/}"
done`;

/** Also sets `state`. An `apply` that was interrupted is finished first. */
const OPEN = sh`${ENTER}
${FOLDERS}

# Leaves $tmp/index holding the working files. git add would run git inside each submodule, under its configuration.
capture() {
  head=$(checkout_git symbolic-ref -q HEAD || checkout_git rev-parse --verify HEAD)
  [ ! -f .git/index ] || cp -p .git/index "$tmp/index"
  # No tree can hold a conflict. The working files have both sides of it.
  staged=$(shadow_git write-tree 2>/dev/null || checkout_git rev-parse --verify 'HEAD^{tree}')
  shadow_git diff-files -z --name-only --ignore-submodules=all --diff-filter=D >"$tmp/names"
  [ ! -s "$tmp/names" ] || shadow_git update-index --force-remove -z --stdin <"$tmp/names"
  shadow_git diff-files -z --name-only --ignore-submodules=all >"$tmp/changed"
  shadow_git ls-files -z --others --exclude-standard >"$tmp/untracked"
  cat "$tmp/changed" "$tmp/untracked" | unhidden >"$tmp/names"
  [ ! -s "$tmp/names" ] || shadow_git update-index --add --remove --replace -z --stdin <"$tmp/names" 2>"$tmp/stderr" ||
    { cat "$tmp/stderr" >&2; exit 1; }
  files=$(shadow_git write-tree)
  checkout_git for-each-ref --format='ref %(objectname) %(refname)' refs/heads refs/tags >"$tmp/tips"
  [ ! -f .git/logs/refs/stash ] || awk '{ print "stash " $2 }' .git/logs/refs/stash >>"$tmp/tips"
  capture_folders "$tmp/untracked" >>"$tmp/tips"
  state=$(printf 'head %s\nstaged %s\nfiles %s\n' "$head" "$staged" "$files"; cat "$tmp/tips")
}

is_noted_as() { [ "$state" = "$(cat "$own/$1" 2>/dev/null)" ]; }
is_untouched() { is_noted_as agreed || is_noted_as disabled; }

# Makes the checkout, which was just captured, match $1.
apply() {
  note incoming "$1"
  rm -f "$own/disabled"
  # A failure would recur, so only an interruption leaves "incoming" to be finished.
  trap 'rm -rf "$tmp" "$own/incoming"' EXIT
  drop_folders "$state" "$1"
  shadow_git read-tree --reset -u "$(field files "$1")"
  fill_folders "$1"
  shadow_git read-tree --reset -i "$(field staged "$1")"
  mv -f "$tmp/index" .git/index
  field ref "$state" >"$tmp/old"
  field ref "$1" >"$tmp/new"
  if ! cmp -s "$tmp/old" "$tmp/new"; then
    # Deletions go first and alone, since a new name may lie under an old one.
    cut -d ' ' -f 2 "$tmp/new" >"$tmp/kept"
    cut -d ' ' -f 2 "$tmp/old" | comm -23 - "$tmp/kept" | sed 's/^/delete /' | checkout_git update-ref --no-deref --stdin
    awk '{ print "update " $2 " " $1 }' "$tmp/new" | checkout_git update-ref --no-deref --stdin
  fi
  head=$(field head "$1")
  case $head in refs/*) checkout_git symbolic-ref HEAD "$head" ;; *) checkout_git update-ref --no-deref HEAD "$head" ;; esac
  if [ "$(field stash "$1")" != "$(field stash "$state")" ]; then
    checkout_git update-ref -d refs/stash
    for commit in $(field stash "$1"); do
      checkout_git update-ref --create-reflog -m "$(shadow_git log -1 --format=%s $commit | grep . || echo stash)" refs/stash $commit
    done
  fi
  mv -f "$own/incoming" "$own/agreed"
}

capture
if [ -f "$own/incoming" ]; then
  find .git -name objects -prune -o -name '*.lock' -exec rm -f {} +
  apply "$(cat "$own/incoming")"
  capture
fi`;

/** Prints three parts: the state, the state as last exchanged, and a word if nobody has changed the checkout since. */
export const DESCRIBE = sh`${OPEN}
printf '%s\n\000' "$state"
[ ! -f "$own/agreed" ] || cat "$own/agreed"
! is_untouched || printf '\000untouched'`;

/** The sandbox disables the hooks and settings of a nested repository as it arrives, which is no edit on our side. */
export const NOTE_DISABLED = sh`${OPEN}
is_noted_as agreed || note disabled "$state"`;

/** Prints a pack of what `wanted` needs, for a side that has `known`. */
export const pack = (wanted: string[], known: string[]): Script => sh`${ENTER}
printf '%s\n' ${wanted} >"$tmp/revisions"
printf '%s\n' ${known} | shadow_git cat-file --batch-check='^%(objectname)' | sed '/ missing$/d' >>"$tmp/revisions"
shadow_git pack-objects --quiet --revs --stdout <"$tmp/revisions"`;

/** Reads a pack and checks it. 100 objects is git's own `transfer.unpackLimit`. */
const UNPACK = sh`
cat >"$tmp/pack"
if [ $(od -An -tu1 -j8 -N4 "$tmp/pack" | awk 'NR == 1 { print ($1 + $2 + $3 == 0 && $4 < 100) }') = 1 ]
then shadow_git unpack-objects -q --strict <"$tmp/pack"
else shadow_git index-pack --stdin --strict <"$tmp/pack" >/dev/null; fi`;

/** Reads a pack, and prints the name of each file in which two states differ, followed by a NUL. */
export const listDifferences = (current: string, next: string): Script => sh`${ENTER}
${UNPACK}
current=${current} next=${next} empty=$(shadow_git mktree </dev/null)
differences() { shadow_git diff-tree -r -z --name-only --ignore-submodules=all "\${1:-$empty}" "\${2:-$empty}"; }
tree_of() { field folder "$1" | while read -r tree name; do [ "$name" != "$folder" ] || echo $tree; done; }
differences "$(field files "$current")" "$(field files "$next")"
for folder in $({ field folder "$current"; field folder "$next"; } | cut -d ' ' -f 2 | sort -u); do
  differences "$(tree_of "$current")" "$(tree_of "$next")" |
    xargs -0 sh -c 'for file; do printf "%s%s\000" "$0" "$file"; done' "./$(printf "$folder")"
done`;

/**
 * Reads a pack, and makes the checkout match `next`. Unless the checkout is as it was last exchanged, what it holds is
 * first saved as a commit, whose ref is printed.
 */
export const receive = (next: string, wanted: string[], known: string[]): Script => sh`${OPEN}
${UNPACK}
{ printf '%s\n' ${wanted}; printf '^%s\n' ${known}; } | shadow_git rev-list --quiet --objects --stdin
if ! is_untouched; then
  parents=$(checkout_git rev-list --no-walk --ignore-missing --branches --tags HEAD $(field stash "$state") -- | sed 's/^/-p /')
  parents="$parents $(field folder "$state" | while read -r tree folder; do
    echo "-p $(printf "Files of $folder" | shadow_git commit-tree $tree 2>/dev/null)"
  done)"
  saved=$(shadow_git commit-tree -m 'Replaced by work from a placed machine' $parents "$files")
  checkout_git update-ref "refs/brood/displaced/$saved" "$saved"
  echo "refs/brood/displaced/$saved"
fi
apply ${next}`;

/**
 * Prints a tar of all that a new machine needs: ignored files, those of submodules too, and in `.git` the rules that
 * ignore them, the hooks, the user's name, where the history stops, and a pack.
 */
export const packInitial = (wanted: string[], base: string, submodules: string[]): Script => sh`${ENTER}
mkdir -p "$tmp/seed/.git/info"
[ ! -f .git/info/exclude ] || cp .git/info/exclude "$tmp/seed/.git/info/"
[ ! -d .git/hooks ] || cp -RP .git/hooks "$tmp/seed/.git/"
: >"$tmp/seed/.git/seed.config"
for key in user.name user.email core.hooksPath; do
  value=$(git config --file .git/config $key) || continue
  git config --file "$tmp/seed/.git/seed.config" $key "$value"
done
{
  [ ! -f .git/shallow ] || cat .git/shallow
  shadow_git rev-list --parents --max-count=${PLACED_HISTORY_COMMITS} ${base} | awk '
    { sent[$1] = $0 }
    END { for (c in sent) for (n = split(sent[c], ids); n > 1; n--) if (!(ids[n] in sent)) { print c; break } }'
} >"$tmp/seed/.git/shallow"
{ sed 's/^/--shallow /' "$tmp/seed/.git/shallow"; printf '%s\n' ${wanted} ${base}; } >"$tmp/revisions"
[ -s "$tmp/seed/.git/shallow" ] || rm "$tmp/seed/.git/shallow"
shadow_git pack-objects --quiet --revs --delta-base-offset --missing=allow-any --stdout <"$tmp/revisions" >"$tmp/seed/.git/seed.pack"
[ ! -f .git/index ] || cp .git/index "$tmp/index"
shadow_git ls-files -z --others --ignored --exclude-standard >"$tmp/ignored"
# A nested repository is listed as a whole.
xargs -0 sh -c 'for name; do case $name in */) find "./$name" -print0 ;; *) printf "%s\000" "$name" ;; esac; done' sh \
  <"$tmp/ignored" >"$tmp/names"
for name in ${submodules}; do
  [ ! -d "$name" ] || find "./$name" -name .git -prune -o ! -type d -print0 >>"$tmp/names"
done
unhidden <"$tmp/names" >"$tmp/sent"
tar -cf - --null --no-recursion -T "$tmp/sent" --recursion -C "$tmp/seed" .git`;

/** Reads that tar, and makes the checkout from nothing, unless it has been made before. */
export const unpackInitial = (state: string, bytes: number): Script => sh`
[ ! -f "$own/planted" ] || exit 0
rm -rf "$root" "$own/incoming"
cat >"$tmp/seed"
[ $(wc -c <"$tmp/seed") -eq ${bytes} ]
mkdir "$root"
tar -xof "$tmp/seed" -C "$root" .git
GIT_DEFAULT_REF_FORMAT=files git init -q --template= --object-format=$format "$root"
checkout_git config gc.auto 0
cat "$root/.git/seed.config" >>"$root/.git/config"
checkout_git index-pack --stdin <"$root/.git/seed.pack" >/dev/null
${OPEN}
apply ${state}
# Ignored files come last. Before the rules that ignore them, they would count as changes to undo.
tar -xof "$tmp/seed"
rm .git/seed.pack .git/seed.config
: >"$own/planted"`;
