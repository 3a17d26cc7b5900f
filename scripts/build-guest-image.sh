#!/usr/bin/env bash
# Builds the image of `--sandbox docker` from this checkout.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
source "$(dirname "$0")/lib/common.sh"

usage() {
  cat <<USAGE
usage: scripts/build-guest-image.sh [OPTION]... [ARGUMENT OF docker build]...

  --tag NAME          the image's name (default: \$DOUBLECHECK_GUEST_IMAGE, or doublecheck-guest:local)
  --base-image NAME   the Debian image that the guest starts from
  --rust-image NAME   the image that compiles the supervisor
USAGE
}

tag=${DOUBLECHECK_GUEST_IMAGE:-doublecheck-guest:local} arguments=()
while (($#)); do
  case $1 in
    --tag=* | --base-image=* | --rust-image=*)
      set -- "${1%%=*}" "${1#*=}" "${@:2}"
      continue
      ;;
    --tag | --base-image | --rust-image)
      [[ -n ${2-} ]] || die "\`$1\` needs a name" "see scripts/build-guest-image.sh --help"
      case $1 in
        --tag) tag=$2 ;;
        --base-image) arguments+=(--build-arg "BASE_IMAGE=$2") ;;
        --rust-image) arguments+=(--build-arg "RUST_IMAGE=$2") ;;
      esac
      shift
      ;;
    -h | --help) usage && exit ;;
    *) arguments+=("$1") ;;
  esac
  shift
done

have docker || die "docker is not installed" "install Docker, or Podman with its \`docker\` command"
# macOS's bash takes an empty array for an unset one.
docker build --file "$ROOT/Dockerfile.guest" --tag "$tag" ${arguments[@]+"${arguments[@]}"} "$ROOT"
say "to use it: export DOUBLECHECK_GUEST_IMAGE=$tag"
