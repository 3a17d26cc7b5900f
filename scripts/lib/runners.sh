# shellcheck shell=bash
# The real test runners that tests/it/suite/ and tests/it/hook/ drive. Source common.sh first.

need_runners() {
  need_conda runners go pytest pnpm
}
