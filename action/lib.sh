# shellcheck shell=bash
# Shared by the steps of action.yml.

# shellcheck source=scripts/lib/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib/common.sh"

# Outside the checkout, so that a change cannot commit a result or a baseline of its own.
# shellcheck disable=SC2034 # for the steps
WORK=$RUNNER_TEMP/doublecheck

# event FILTER: a value of the workflow's event, or nothing.
event() { jq --raw-output "$1 // empty" "$GITHUB_EVENT_PATH"; }

# output NAME VALUE
output() { printf '%s=%s\n' "$1" "$2" >>"$GITHUB_OUTPUT"; }

# announce error|warning|notice MESSAGE: says it in the log and on the run's page.
announce() {
  local text=${2//[$'\r\n']/ }
  printf '::%s title=doublecheck::%s\n' "$1" "${text//%/%25}"
  printf '**doublecheck:** %s\n\n' "$text" >>"$GITHUB_STEP_SUMMARY"
}

die() {
  announce error "$1${2:+: $2}"
  exit 2
}

# An input that is left empty does not hide the job's own variable.
export_credentials() {
  local name input
  for name in ANTHROPIC_API_KEY CLAUDE_CODE_OAUTH_TOKEN OPENAI_API_KEY; do
    input=INPUT_$name
    [[ -z ${!input-} ]] || export "$name=${!input}"
  done
}
