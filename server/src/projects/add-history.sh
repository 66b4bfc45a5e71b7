# shellcheck shell=bash
# Moves the history that has been unpacked beside this file into the sources. A line for each repository follows.
here=${GLOVEBOX_ROOT-}/opt/glovebox/history missing=''

move_in() {
  local new=$here/new/$1 commit=$3 branch=$4 folder format=sha1
  cd "${GLOVEBOX_ROOT-}$2" 2>/dev/null || return 0
  [ -d "$new" ] || return 1
  if [ ${#commit} = 64 ]; then format=sha256; fi
  [ -e .git ] || GIT_DEFAULT_HASH=$format git init --quiet --template=
  folder=$(git rev-parse --git-dir)
  mv -f "$new"/pack-* "$folder/objects/pack/"
  git update-ref --stdin <"$new/refs"
  # After a restart of the server this may be a later version's history, which need not lead to the commit.
  GIT_SHALLOW_FILE=$new/shallow git rev-list --quiet "$commit" 2>/dev/null
  if [ -e "$new/shallow" ]; then mv -f "$new/shallow" "$folder/"; else rm -f "$folder/shallow"; fi
  # A folder's copy has no commit yet.
  if [ ! -e "$folder/index" ]; then
    if [ "$branch" != HEAD ]; then git symbolic-ref HEAD "$branch"; fi
    git update-ref --no-deref "$branch" "$commit"
    git config submodule.active .
    git read-tree HEAD
  fi
}

add() {
  # In a condition, `set -e` would have no effect.
  (set -e; move_in "$@")
  local code=$?
  if [ $code != 0 ]; then missing="$missing $2"; fi
}

finish() {
  rm -rf "$here/new"
  [ -z "$missing" ] || { echo "There is no whole history for$missing. A new session may have it."; exit 1; }
  rm -rf "$here"
}
