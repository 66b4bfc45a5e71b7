# shellcheck shell=bash
# Moves the history that has been unpacked beside this file into the sources. A line for each repository follows.
set -e
here=${GLOVEBOX_ROOT-}/opt/glovebox/history
trap 'rm -rf "$here/new"' EXIT

add() {
  local new=$here/new/$1 place=${GLOVEBOX_ROOT-}$2 commit=$3 branch=$4 folder format=sha1
  cd "$place" 2>/dev/null || return 0
  if [ ${#commit} = 64 ]; then format=sha256; fi
  [ -e .git ] || GIT_DEFAULT_HASH=$format git init --quiet --template=
  folder=$(git rev-parse --git-dir)
  mv -f "$new"/pack-* "$folder/objects/pack/"
  git update-ref --stdin <"$new/refs"
  if [ -e "$new/shallow" ]; then mv -f "$new/shallow" "$folder/"; else rm -f "$folder/shallow"; fi
  # A folder's copy has no commit yet.
  if [ ! -e "$folder/index" ]; then
    if [ "$branch" != HEAD ]; then git symbolic-ref HEAD "$branch"; fi
    git update-ref --no-deref "$branch" "$commit"
    git config submodule.active .
    git read-tree HEAD
  fi
}
