/**
 * Shell functions for what a checkout's own trees cannot hold: the files of a submodule or a nested repository, and
 * such a repository's `.git`. Each of these folders travels as a tree of its own. Its name, which ends in a slash, is
 * written in octal escapes, so that any bytes survive. No git runs under a folder's own configuration.
 */
import { sh } from '../connection/script.ts';

export const FOLDERS = sh`
encode() {
  od -An -v -to1 | awk '{ for (i = 1; i <= NF; i++) if ($i == "000") { print name; name = "" } else name = name "\\" $i }'
}
# sed, for names that end in NUL.
pick() { tr '\n\000' '\001\n' | sed -n "$@" | tr '\001\n' '\n\000'; }

# Git on the files of $top, byte for byte.
raw() { GIT_INDEX_FILE="$index" GIT_OBJECT_DIRECTORY="$root/.git/objects" git --git-dir="$tmp/raw" --work-tree="$top" "$@"; }
add() { unhidden | raw update-index --add --remove --replace -z --stdin 2>"$tmp/stderr" || { cat "$tmp/stderr" >&2; exit 1; }; }

# Where git submodule update, run on a machine, has put the repository that the .git file $1 names.
module_of() (
  modules=$(pwd -P)/.git/modules
  [ -f "$own/planted" ] && cd "\${1%.git}" && cd -P "$(sed -n 's/^gitdir: //p' .git)" 2>/dev/null || exit 1
  case $PWD in "$modules"/*) printf '%s/' "$PWD" ;; *) exit 1 ;; esac
)

# Goes into a folder, unless a link leads to it. Its index is kept between calls, so that files are read only once.
enter() {
  name=$(printf "$1")
  top=$(pwd -P)/$name index=$tmp/raw/index kept=$own/index.$(printf %s "$1" | shadow_git hash-object --stdin)
  case $name in .git/*) return 1 ;; esac
  [ ! -f "\${top%/}" ] || top=$(module_of "\${top%/}") || return 1
  [ -d "$top" ] && cd -P "$top" && [ "$PWD/" = "$top" ] || return 1
  if [ ! -d "$tmp/raw" ]; then
    mkdir "$tmp/raw" "$tmp/raw/refs" "$tmp/raw/info"
    cp "$tmp/HEAD" "$tmp/config" "$tmp/raw"
    echo '* -text -ident -working-tree-encoding' >"$tmp/raw/info/attributes"
  fi
  rm -f "$index"
  [ ! -f "$kept" ] || cp -p "$kept" "$index"
}

# Adds the files of the repository whose .git is $1, and notes that as a folder to come.
add_repository() (
  git=$(printf "$1")
  ! raw check-ignore -q --no-index "./$git" || exit 0
  printf '%s\000' "$name$git/" | encode >>"$tmp/gits"
  cd "./\${git%.git}"
  (top=$PWD index=$tmp/none; raw ls-files -z --others --exclude-standard) >"$tmp/names"
  # A file that it tracks counts even if it is ignored.
  (top=$PWD index=$PWD/.git/index; raw ls-files -z --cached --ignored --exclude-standard 2>/dev/null) |
    xargs -0 sh -c 'for file; do [ ! -f "$file" ] || printf "%s\000" "$file"; done' sh >>"$tmp/names"
  add <"$tmp/names"
)

# A repository that borrows its objects is of no use on the other side.
stands_alone() { [ -f "$1/HEAD" ] && [ ! -L "$1" ] && [ ! -f "$1/objects/info/alternates" ]; }

substitute() { raw update-index --cacheinfo 100644 $(raw hash-object -w --stdin <"$tmp/raw/copy") "$1"; }

# Indexes a .git folder, less what ties it to where it lies: its files' times, which git status rewrites, and its path.
add_git() {
  raw ls-files -z --others | add
  rm -f "$tmp/raw/copy"
  if (index=$PWD/index; raw ls-files -z --stage >"$tmp/names" 2>/dev/null) && [ -s "$tmp/names" ] &&
    (index=$tmp/raw/copy; raw update-index -z --index-info <"$tmp/names" 2>/dev/null)
  then substitute index; fi
  if cp config "$tmp/raw/copy" 2>/dev/null && raw config -f "$tmp/raw/copy" --unset core.worktree 2>/dev/null
  then substitute config; fi
}

capture_folder() (
  enter "$1" || exit 0
  case $name in */.git/) stands_alone . || exit 0 ;; esac
  # No ref keeps these objects from git gc.
  raw write-tree >/dev/null 2>&1 || { raw ls-files -z >"$tmp/names"; rm "$index"; add <"$tmp/names"; }
  raw diff-files -z --name-only --diff-filter=D | raw update-index --force-remove -z --stdin
  # Removed first, since one of them may be hidden by now.
  raw diff-files -z --name-only >"$tmp/names"
  raw update-index --force-remove -z --stdin <"$tmp/names"
  add <"$tmp/names"
  case $name in
    */.git/) add_git ;;
    *) raw ls-files -z --others --exclude-standard | add
      for git in $(find . -name .git -prune -print0 | pick 's|^\./||p' | encode); do add_repository "$git"; done ;;
  esac
  tree=$(raw write-tree)
  [ -z "$(raw ls-tree $tree)" ] || printf 'folder %s %s\n' $tree "$1"
  mv -f "$index" "$kept"
)

# Prints the state's lines for the submodules in the index, and for the repositories among the untracked names in $1.
capture_folders() {
  : >"$tmp/gits"
  for folder in $({ shadow_git ls-files -z --stage | pick 's|^160000 [0-9a-f]* ..\(.*\)|\1/|p'; pick '\|/$|p' <"$1"; } | encode | sort -u)
  do capture_folder "$folder"; done
  for folder in $(sort "$tmp/gits"); do capture_folder "$folder"; done
}

# Removes the folders that the state $1 has and the state $2 has not.
drop_folders() {
  field folder "$2" | cut -d ' ' -f 2 | sort >"$tmp/staying"
  for folder in $(field folder "$1" | cut -d ' ' -f 2 | sort | comm -23 - "$tmp/staying" | sort -r); do (
    enter "$folder" || exit 0
    case $name in */.git/) rm -rf "$top"; name=\${name%.git/} ;; *) raw read-tree --reset -u $(raw mktree </dev/null) ;; esac
    rm -f "$kept"
    cd "$root"
    rmdir -p "./$name" 2>/dev/null || true
  ); done
}

fill_folders() {
  field folder "$1" | while read -r tree folder; do (
    name=./$(printf "$folder")
    case $name in ./*/.git/)
      # The machine has made a repository where we have another, such as a submodule that we filled.
      [ ! -e "\${name%/}" ] || stands_alone "\${name%/}" || mv "\${name%/}" "$(mktemp -d "$own/displaced.XXXXXX")" ;;
    esac
    mkdir -p "$name"
    enter "$folder" || { echo "$name is not a folder that work can be put in" >&2; exit 1; }
    raw read-tree --reset -u $tree
    case $name in */.git/) mkdir -p objects refs ;; esac
    mv -f "$index" "$kept"
  ); done
}`;
