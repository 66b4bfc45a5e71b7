# shellcheck shell=bash
# Shared by the scripts beside it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
tools=$target/tools

say() { printf '==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null; }

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; elif have sudo; then sudo "$@"; else die "this needs root, and there is no sudo: $*"; fi
}

# Asks a question to which no terminal means no.
agrees() {
  local answer
  [ -t 0 ] && read -r -p "$1 [y/N] " answer && [[ $answer = [yY]* ]]
}

# Each argument is PROGRAM:DEBIAN-PACKAGE, with :FEDORA-PACKAGE where that differs.
need_programs() {
  local entry program debian fedora for_apt=() for_dnf=()
  for entry in "$@"; do
    IFS=: read -r program debian fedora <<<"$entry"
    if ! have "$program" && [ ! -e "$program" ]; then
      for_apt+=("$debian")
      for_dnf+=("${fedora:-$debian}")
    fi
  done
  [ ${#for_apt[@]} -gt 0 ] || return 0
  if have apt-get; then
    say "Installing with apt: ${for_apt[*]}"
    as_root apt-get update -q
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${for_apt[@]}"
  elif have dnf; then
    say "Installing with dnf: ${for_dnf[*]}"
    as_root dnf install -y "${for_dnf[@]}"
  else
    die "install these, then run this again: ${for_apt[*]}"
  fi
}

need_build_tools() {
  have cargo || die "Rust is missing; install it from https://rustup.rs"
  need_programs cc:build-essential:gcc git:git tar:tar
  # triage is linked statically. Debian has this library with its compiler.
  if have dnf; then need_programs /usr/lib64/libc.a:libc6-dev:glibc-static; fi
}

# Installs conda-forge packages under target/tools/$1, unless that list is there already.
need_packages() {
  local prefix=$tools/$1 manager
  shift
  [ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ] || return 0
  manager=$(command -v micromamba || command -v mamba || command -v conda || echo "$tools/micromamba")
  if [ ! -x "$manager" ]; then
    say "Downloading micromamba to $manager"
    curl -fsSL --create-dirs -o "$manager" \
      "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-$(uname -m | sed s/x86_64/64/)"
    chmod +x "$manager"
  fi
  say "Installing from conda-forge into $prefix: $*"
  rm -rf "$prefix"
  "$manager" create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.packages"
}

# The same for Python packages, with a Python of their own.
need_python_packages() {
  local name=$1
  shift
  need_packages "$name" 'python=3.12' pip
  [ "$(cat "$tools/$name/.python-packages" 2>/dev/null)" != "$*" ] || return 0
  say "Installing with pip into $tools/$name: $*"
  "$tools/$name/bin/python" -m pip install --quiet --root-user-action=ignore "$@"
  echo "$*" >"$tools/$name/.python-packages"
}

# The same without a Python, for tests that give the folder to a sandbox.
need_python_libraries() {
  local folder=$tools/$1
  shift
  [ "$(cat "$folder/.python-packages" 2>/dev/null)" != "$*" ] || return 0
  say "Installing with pip into $folder: $*"
  rm -rf "$folder"
  "$tools/sdk/bin/python" -m pip install --quiet --root-user-action=ignore --no-compile --target "$folder" "$@"
  echo "$*" >"$folder/.python-packages"
}

apparmor_restricts_us() {
  [ "$(id -u)" != 0 ] && [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" = 1 ]
}

apparmor_profile_file() { echo "/etc/apparmor.d/glovebox-$(realpath "$1" | sha256sum | cut -c1-12)"; }

offer_apparmor_profile() {
  if apparmor_restricts_us && [ ! -e "$(apparmor_profile_file "$1")" ]; then
    say "AppArmor keeps programs from creating user namespaces here, and sandboxes need them."
    if agrees "Install a profile that allows them for $1 alone (with sudo)?"; then
      "$root/scripts/apparmor" "$1"
    else
      say "To install it later: scripts/apparmor $1"
    fi
  fi
}

# Clippy compiles the project's own crates, so that linting and testing share one build of the dependencies.
cargo_with_clippy() {
  RUSTC_WORKSPACE_WRAPPER=clippy-driver CLIPPY_ARGS=--deny=warnings cargo "$1" --locked "${@:2}"
}

without_empty_results() {
  sed -E '/^$|^ +Running |^running 0 tests|^test result: ok. 0 passed/d'
}

# The arguments go to the test programs. Tests mostly wait, so more of them run at once than there are cores.
run_tests() {
  local log=$target/tests.log
  RUST_TEST_THREADS=${RUST_TEST_THREADS:-$(($(nproc) + 3))} cargo_with_clippy test --workspace --all-targets --no-fail-fast -- "$@" 2>&1 |
    without_empty_results | tee "$log" && return
  say "These tests failed"
  sed -n '/^failures:/,/^test result/p' "$log"
  return 1
}
