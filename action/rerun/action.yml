name: doublecheck rerun
description: Run a pull request's doublecheck workflow again when a waiver is given or taken back

inputs:
  workflow:
    description: The file name of the workflow that runs doublecheck
    default: doublecheck.yml
  github-token:
    description: A token that can read pull requests and write actions
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Run the check again
      shell: bash
      run: '"$GITHUB_ACTION_PATH/run"'
      env:
        INPUT_WORKFLOW: ${{ inputs.workflow }}
        GITHUB_TOKEN: ${{ inputs.github-token }}
