# shellcheck shell=bash
# The set-up that the other scripts share. Each step is quick when it has nothing left to do.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
build_dir=$root/build

# CUDA's packages install nvcc there, and leave it off the PATH.
export PATH=$venv/bin:$PATH:$venv/debian/usr/bin:$venv/debian/usr/sbin:/usr/local/cuda/bin

apt_get() {
  local sudo=()
  [[ $EUID == 0 ]] || sudo=(sudo)
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 "$@" >&2
}

# A stale third-party source fails the whole update; what matters is whether the install then works.
refresh_package_index() { apt_get update || true; }

# Installs what is missing from scripts/packages-LIST.txt, for each LIST given. None holds a service.
install_packages() {
  local list package missing=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu: going on, in case the equivalents of scripts/packages-*.txt are there." >&2
    return
  fi
  for list in "$@"; do
    while read -r package; do
      [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
    done <"$root/scripts/packages-$list.txt"
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  refresh_package_index
  apt_get install -y --no-install-recommends "${missing[@]}"
}

install_python_tools() {
  cmp -s "$root/scripts/requirements.txt" "$venv/requirements.txt" && return
  echo "Installing scripts/requirements.txt into .venv" >&2
  python3 -m venv "$venv"
  "$venv/bin/pip" install -q --no-compile -r "$root/scripts/requirements.txt"
  cp "$root/scripts/requirements.txt" "$venv/"
}

# Installing the servers would start them, and all of GNU Radio is 450 MB. So these packages are unpacked into
# .venv/debian, and only those of their dependencies that the tests use are installed.
unpack_test_programs() (
  local packages=(gnuradio haproxy prometheus) needed file
  local used='promtool|liblua|libopentracing|libgnuradio-(analog|filter|network|pdu|zeromq)|python3-(mako|numpy|yaml|zmq)$'
  [[ -d $venv/debian ]] || ! command -v apt-get >/dev/null && return
  echo "Unpacking ${packages[*]} into .venv" >&2
  refresh_package_index
  mapfile -t needed < <(apt-cache depends --important "${packages[@]}" | grep -oP "Depends: \K($used).*")
  apt_get install -y --no-install-recommends --no-upgrade "${needed[@]}"
  cd "$(mktemp -dp "$venv")" || return
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${packages[@]}"
  for file in ./*.deb; do dpkg-deb --extract "$file" debian; done
  mv debian "$venv/"
  rm -r "$PWD"
)

# Arguments go to CMake. A new folder gets a unity build, which is far quicker from nothing.
configure() {
  [[ -f $build_dir/CMakeCache.txt ]] || set -- -DCMAKE_UNITY_BUILD=ON "$@"
  cmake -S "$root" -B "$build_dir" -G Ninja --log-level=NOTICE \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache "$@" >&2
}

build() { cmake --build "$build_dir" --parallel "$(nproc)" >&2; }
