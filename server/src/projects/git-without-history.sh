#!/usr/bin/env bash
# Comes before git on the PATH until the sources' history has arrived, so that no part of it passes for the whole.
here=${0%/*}
if [ -e "$here/failure" ]; then
  echo "[The sources' git history is missing or incomplete here: $(<"$here/failure")]" >&2
else
  echo "[The sources' git history is not in this sandbox yet. A command that has the word git in it brings it.]" >&2
fi
PATH=${PATH//"$here":/} exec git "$@"
