- id: doublecheck
  name: doublecheck
  description: Inspects what is staged against the project's checks. It needs `doublecheck` on PATH.
  entry: doublecheck check --staged --fail-on-findings
  language: system
  # It reads the index itself, so a commit that only deletes files is judged too.
  pass_filenames: false
  always_run: true
  stages: [pre-commit]
  minimum_pre_commit_version: 3.2.0
