# Copy into .gitlab-ci.yml, replace OWNER, and add the masked variable ANTHROPIC_API_KEY. A protected
# variable does not reach merge requests from ordinary branches.
#
# For comments and waivers, also add the masked variable GITLAB_TOKEN: a project access token with the
# Reporter role and the `api` scope. A comment starts no pipeline, so after replying
# `/doublecheck dismiss REASON` to a finding, retry the job. Do not run a fork's pipeline in this
# project before you have read its .gitlab-ci.yml, which then gets both variables.
#
# The runner must let bubblewrap make user namespaces and mount /proc in them. Docker's default
# seccomp profile, AppArmor profile and masked /proc each forbid that, so use one of:
#   - the Docker executor with `privileged = true`, on a machine that is thrown away after each job;
#   - the shell executor, without before_script's second step and with its programs installed ahead,
#     and on Ubuntu 24.04 `sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`.
doublecheck:
  image: node:24-trixie
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    # Inspects the whole tree, and leaves the baseline that merge requests are compared with.
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
    DOUBLECHECK_RELEASES: https://github.com/OWNER/doublecheck/releases/download
    DOUBLECHECK_VERSION: 0.1.0
    CLAUDE_VERSION: 2.1.358
  # Whoever can write a cache can forge a result: keep "Use separate caches for protected branches" on.
  cache:
    key: doublecheck-$CI_COMMIT_REF_SLUG
    paths: [.doublecheck-cache]
    when: always
  before_script:
    - |
      if [ -z "${ANTHROPIC_API_KEY-}${CLAUDE_CODE_OAUTH_TOKEN-}" ]; then
        echo "Nothing was checked: this pipeline has no ANTHROPIC_API_KEY. A fork's pipeline gets none"
        echo "of this project's variables, and an unprotected branch gets no protected one."
        exit 2
      fi
    - |
      # Not in the checkout, where npm would obey the change's .npmrc.
      cd "$(mktemp -d)"
      deb="doublecheck_${DOUBLECHECK_VERSION}_$(dpkg --print-architecture).deb"
      curl --fail --silent --show-error --location --remote-name "$DOUBLECHECK_RELEASES/v$DOUBLECHECK_VERSION/$deb"
      apt-get update -qq
      apt-get install -qq -y --no-install-recommends "./$deb" jq
      npm install --global --no-audit --no-fund --allow-scripts=@anthropic-ai/claude-code \
        "@anthropic-ai/claude-code@$CLAUDE_VERSION"
      cd "$CI_PROJECT_DIR"
  script:
    - |
      if [ -n "$(git ls-files .doublecheck-cache doublecheck-report)" ]; then
        echo "Nothing was checked: .doublecheck-cache and doublecheck-report must not be committed."
        exit 2
      fi
      # GitLab caches only what is in the checkout, where it would count as part of the change.
      work=$(mktemp -d)
      mkdir -p .doublecheck-cache "$work/doublecheck"
      mv .doublecheck-cache "$work/doublecheck/results"
    - |
      set -- --budget-usd 5 --output "$work/runs"
      if [ -n "${CI_MERGE_REQUEST_DIFF_BASE_SHA-}" ]; then
        # A merged results pipeline has the target's newer commits too, which are not the change's.
        base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
        set -- "$@" --base "$base" --fail-on high
        if [ -n "${GITLAB_TOKEN-}" ]; then
          # Add --fix to suggest a verified patch for each new finding.
          set -- "$@" --waivers gitlab
        else
          echo "There is no GITLAB_TOKEN, so nothing is posted or waived."
        fi
      fi
      branch=$(jq -rn --arg name "${CI_MERGE_REQUEST_TARGET_BRANCH_NAME:-$CI_DEFAULT_BRANCH}" '$name | @uri')
      if curl --fail --silent --show-error --location --output "$work/baseline.json" \
        "$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$branch/raw/doublecheck-report/run.json?job=doublecheck&job_token=$CI_JOB_TOKEN"; then
        set -- "$@" --baseline "$work/baseline.json"
      else
        echo "There is no baseline, so every finding counts as new."
      fi
    - |
      code=0
      XDG_CACHE_HOME="$work" doublecheck check "$@" || code=$?
      mv "$work/doublecheck/results" .doublecheck-cache
      for run in "$work"/runs/*/run.json; do
        [ -f "$run" ] || continue
        mkdir -p doublecheck-report
        cp "$run" doublecheck-report/
        doublecheck report "${run%/*}" --format junit >doublecheck-report/junit.xml
        if [ -n "${base-}" ] && [ ! -f "$work/baseline.json" ]; then
          echo "There is no Code Quality report: GitLab would show each finding outside the change as fixed."
        else
          doublecheck report "${run%/*}" --format gitlab >doublecheck-report/code-quality.json
        fi
        if [ -n "${base-}" ] && [ -n "${GITLAB_TOKEN-}" ]; then
          doublecheck report "${run%/*}" --post gitlab
        fi
      done
      exit "$code"
  artifacts:
    when: always
    # run.json is not redacted.
    access: developer
    paths: [doublecheck-report]
    reports:
      codequality: doublecheck-report/code-quality.json
      junit: doublecheck-report/junit.xml
