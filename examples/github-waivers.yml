# Copy to .github/workflows/doublecheck-waivers.yml, beside doublecheck.yml, and replace OWNER.
#
# When someone with write access replies `/doublecheck dismiss REASON` to a finding, this runs the pull
# request's check again. It checks nothing out and has no secret. Keep it apart from doublecheck.yml: a
# comment would skip that workflow's job, and GitHub counts a skipped job as a pass.
name: doublecheck waivers

on:
  pull_request_review_comment:
    types: [created, edited, deleted]
  issue_comment:
    types: [created, edited, deleted]

permissions:
  actions: write
  pull-requests: read

jobs:
  rerun:
    if: github.event.pull_request.number || github.event.issue.pull_request.url
    runs-on: ubuntu-24.04
    # It waits for a check that is still running.
    timeout-minutes: 70
    steps:
      - uses: OWNER/doublecheck/action/rerun@v0.1.0
        with:
          workflow: doublecheck.yml
