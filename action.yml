name: doublecheck
description: Hold a change to standards written as prose, and put the findings on the pull request
branding:
  icon: check-circle
  color: green

inputs:
  anthropic-api-key:
    description: For claude, or for builtin with a Claude model
  claude-code-oauth-token:
    description: For claude on a subscription, from `claude setup-token`
  openai-api-key:
    description: For codex, or for builtin
  agent:
    description: claude, codex or builtin
    default: claude
  model:
    description: The model, if not the agent's default
  target:
    description: The directory to inspect
    default: .
  fail-on:
    description: Fail on a new finding of this severity or above. Empty leaves it to doublecheck.toml
    default: high
  args:
    description: More flags for `doublecheck check`, one to a line, such as `--budget-usd 5`
  post:
    description: Whether to post a review and a summary comment on the pull request
    default: "true"
  waivers:
    description: Whether to honour `/doublecheck dismiss` replies to the findings that were posted
    default: "true"
  author-may-waive:
    description: false ignores waivers by the pull request's author, whatever doublecheck.toml says
    default: "true"
  fix:
    description: Whether to make a verified patch for each new finding of a pull request, and suggest it
    default: "false"
  github-token:
    description: The token to post and read waivers with, which needs to write pull requests
    default: ${{ github.token }}
  allow-unchecked-forks:
    description: Warn instead of failing when a fork's or Dependabot's pull request gets no secret
    default: "false"
  binary:
    description: A doublecheck to use instead of installing this action's version

outputs:
  exit-code:
    description: That of `doublecheck check`. Empty if it did not run
    value: ${{ steps.check.outputs.exit-code }}
  run-dir:
    description: The run's directory, which is not redacted. Empty if no run began
    value: ${{ steps.check.outputs.run-dir }}
  complete:
    description: true if the run ended and every check that had work came to a whole verdict
    value: ${{ steps.check.outputs.complete }}
  sarif:
    description: The run as a SARIF file
    value: ${{ steps.report.outputs.sarif }}

# Values reach the scripts through `env` alone, so that none is ever read as shell.
runs:
  using: composite
  steps:
    - name: Prepare
      id: prepare
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/prepare"'
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        INPUT_ANTHROPIC_API_KEY: ${{ inputs.anthropic-api-key }}
        INPUT_CLAUDE_CODE_OAUTH_TOKEN: ${{ inputs.claude-code-oauth-token }}
        INPUT_OPENAI_API_KEY: ${{ inputs.openai-api-key }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_POST: ${{ inputs.post }}
        INPUT_WAIVERS: ${{ inputs.waivers }}
        INPUT_AUTHOR_MAY_WAIVE: ${{ inputs.author-may-waive }}
        INPUT_FIX: ${{ inputs.fix }}
        INPUT_ALLOW_UNCHECKED_FORKS: ${{ inputs.allow-unchecked-forks }}
        INPUT_BINARY: ${{ inputs.binary }}

    - name: Restore doublecheck's build
      if: steps.prepare.outputs.build-key != ''
      id: build
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/doublecheck/bin
        key: ${{ steps.prepare.outputs.build-key }}

    - name: Install doublecheck, the sandbox and the agent
      if: steps.prepare.outputs.ready == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'
      env:
        RELEASE_URL: ${{ steps.prepare.outputs.release-url }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_BINARY: ${{ inputs.binary }}

    - name: Save doublecheck's build
      if: steps.prepare.outputs.build-key != '' && steps.prepare.outputs.save == 'true' && steps.build.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/doublecheck/bin
        key: ${{ steps.prepare.outputs.build-key }}

    - name: Let bubblewrap make user namespaces
      if: steps.prepare.outputs.ready == 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/allow-user-namespaces"'

    - name: Restore the results
      if: steps.prepare.outputs.ready == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/doublecheck/cache/doublecheck/results
        key: ${{ steps.prepare.outputs.results-key }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.prepare.outputs.results-key }}

    - name: Restore the baseline
      if: steps.prepare.outputs.ready == 'true'
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/doublecheck/baseline
        key: ${{ steps.prepare.outputs.baseline-key }}${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ steps.prepare.outputs.baseline-key }}

    - name: Check
      if: steps.prepare.outputs.ready == 'true'
      id: check
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/check"'
      env:
        BASE: ${{ steps.prepare.outputs.base }}
        FIX: ${{ steps.prepare.outputs.fix }}
        WAIVERS_OF: ${{ steps.prepare.outputs.waivers-of }}
        INPUT_AUTHOR_MAY_WAIVE: ${{ inputs.author-may-waive }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
        INPUT_ANTHROPIC_API_KEY: ${{ inputs.anthropic-api-key }}
        INPUT_CLAUDE_CODE_OAUTH_TOKEN: ${{ inputs.claude-code-oauth-token }}
        INPUT_OPENAI_API_KEY: ${{ inputs.openai-api-key }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_TARGET: ${{ inputs.target }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_ARGS: ${{ inputs.args }}

    - name: Save the results
      if: steps.prepare.outputs.save == 'true' && steps.check.outputs.exit-code != ''
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/doublecheck/cache/doublecheck/results
        key: ${{ steps.prepare.outputs.results-key }}${{ github.run_id }}-${{ github.run_attempt }}

    - name: Save the baseline
      if: steps.prepare.outputs.save == 'true' && steps.check.outputs.new-baseline == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/doublecheck/baseline
        key: ${{ steps.prepare.outputs.baseline-key }}${{ github.run_id }}-${{ github.run_attempt }}

    - name: Report
      if: steps.check.outputs.run-dir != ''
      id: report
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/report"'
      env:
        RUN_DIR: ${{ steps.check.outputs.run-dir }}
        POST: ${{ steps.prepare.outputs.post }}
        GITHUB_TOKEN: ${{ inputs.github-token }}

    - name: Exit as the check did
      if: always() && steps.check.outputs.exit-code != ''
      shell: bash
      run: exit "$EXIT_CODE"
      env:
        EXIT_CODE: ${{ steps.check.outputs.exit-code }}
