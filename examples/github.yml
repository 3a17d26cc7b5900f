# Copy to .github/workflows/doublecheck.yml, replace OWNER, and add the secret ANTHROPIC_API_KEY.
# Copy github-waivers.yml too, so that a reply can waive a false alarm.
name: doublecheck

on:
  pull_request:
  # Inspects the whole tree, and leaves the baseline that pull requests are compared with.
  # Name your default branch here.
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: doublecheck-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  doublecheck:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false

      # Installs the agent, lifts AppArmor's limit on user namespaces, restores the cache and the
      # baseline, checks, and posts. A fork gets no secret: the job then fails and says so.
      - uses: OWNER/doublecheck@v0.1.0
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          fail-on: ${{ github.event_name == 'pull_request' && 'high' || '' }}
          # true suggests a verified patch for each new finding, within the same budget.
          fix: "false"
          args: |
            --budget-usd 5
