# shellcheck shell=bash
# Names each stage of a pipeline that fails. `__watch` runs before each command, and `__check` at the script's end.
__statuses='' __failed='' __code=0 __seen=() __count=0 __line=0

# The arguments are the statuses of the pipeline that ended last.
__check() {
  local IFS=' ' stage=0 status name program what
  [ "$*" != "$__statuses" ] || return 0
  __statuses=$* __code=0
  for status in "${@:1:$#-1}"; do
    stage=$((stage + 1)) name='' what="Stage $stage of $# of a pipeline"
    # SIGPIPE is how `head` ends a pipeline.
    if [ "$status" = 0 ] || [ "$status" = 141 ]; then continue; fi
    if [ "$__line" != 0 ]; then what="$what on line $__line"; fi
    if [ -n "$__has_names" ] && [ "$__count" -ge $# ]; then
      name=${__seen[(__count - $# + stage - 1) % 64]%%$'\n'*}
      what="$what, \`${name:0:80}\`,"
    fi
    # With these programs, 1 is an answer.
    program=${name#git } program=${program#LC_ALL=C } program=${program%% *}
    case "$status:${program##*/}" in 1:*grep | 1:rg | 1:diff | 1:cmp) continue ;; esac
    if [ ${#__failed} -lt 2000 ]; then __failed="${__failed}[$what ended with exit code $status.]"$'\n'; fi
    if [ "$status" -gt 128 ]; then __code=$status; fi
  done
}

# The last argument is `$_`, which the call thereby keeps.
__watch() {
  if [ $# -gt 3 ]; then __check "${@:2:$#-2}"; else __statuses='' __code=0; fi
  __seen[__count++ % 64]=$BASH_COMMAND __line=$1
}

__report() {
  printf %s "$__failed"
  __failed=''
}

# The exit code stays the shell's own, unless a signal killed a stage of the last pipeline.
__finish() {
  local code=$1
  shift
  __check "$@"
  __report
  if [ "$code" = 0 ]; then return "$__code"; else return "$code"; fi
}
