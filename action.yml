name: muster
description: Check distributed GPU jobs, annotate the diff, and show what merging would do
branding:
  icon: cpu
  color: green

inputs:
  paths:
    description: Files and folders to read, separated by spaces or lines. The default is `paths` in muster.toml, else the working directory.
    default: ""
  args:
    description: Flags for every command, such as `--env prod --snapshot cluster.json`. Quotes group words; nothing is expanded.
    default: ""
  working-directory:
    description: The folder to run in.
    default: "."
  deny-warnings:
    description: Fail on warnings too.
    default: "false"
  all-envs:
    description: Check and plan every `[env.NAME]` of muster.toml, in one report and one comment.
    default: "false"
  only-new:
    description: Report, and fail on, only the findings that the base does not have.
    default: "false"
  base:
    description: The branch, tag or commit to compare with. The default is the pull request's base.
    default: ""
  comment:
    description: Keep one pull request comment up to date with the plan. Needs `pull-requests` write permission.
    default: "false"
  comment-key:
    description: Tells this comment from those of the Action's other uses. The default is made from `working-directory`, `paths`, `args` and `all-envs`.
    default: ""
  sarif-file:
    description: Also write the findings as SARIF to this file, from the root of the workspace.
    default: ""
  fail-on-drift:
    description: Fail if the rendered folder in Git differs from what `muster render` would write.
    default: "false"
  out:
    description: The rendered folder, for `fail-on-drift`. The default is `out` in muster.toml.
    default: ""
  token:
    description: For the comment, and for fetching the base into a shallow checkout. May be empty.
    default: ${{ github.token }}
  version:
    description: A release such as `0.2.0`, or `source` to build. The default is the Action's own release, else a build.
    default: ""
  sha256:
    description: The SHA-256 that the release archive must have. The default is the one published with the release.
    default: ""
  binary:
    description: A muster binary to use, in place of a download or a build.
    default: ""

outputs:
  jobs:
    description: How many jobs were found.
    value: ${{ steps.check.outputs.jobs }}
  errors:
    description: How many errors were found.
    value: ${{ steps.check.outputs.errors }}
  warnings:
    description: How many warnings were found.
    value: ${{ steps.check.outputs.warnings }}
  unchecked:
    description: How many files hold a job that muster could not check.
    value: ${{ steps.check.outputs.unchecked }}
  drift:
    description: "`true` or `false`, if the rendered folder was compared."
    value: ${{ steps.drift.outputs.drift }}
  report-file:
    description: The path of the findings as JSON.
    value: ${{ steps.check.outputs.report-file }}
  sarif-file:
    description: The path of the SARIF file, if one was written.
    value: ${{ steps.check.outputs.sarif-file }}
  plan-file:
    description: The path of the plan as Markdown.
    value: ${{ steps.plan.outputs.plan-file }}
  binary:
    description: The path of muster, which later steps also find on PATH.
    value: ${{ steps.install.outputs.binary }}

runs:
  using: composite
  steps:
    - id: install
      name: Install muster
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/install.sh"
      env:
        INPUT_BINARY: ${{ inputs.binary }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        ACTION_REPOSITORY: ${{ github.action_repository }}

    - id: cache
      name: Look for an earlier build of muster
      if: steps.install.outputs.build-key != ''
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.install.outputs.build-key }}
        path: ${{ steps.install.outputs.binary }}

    - name: Build muster
      if: steps.install.outputs.build-key != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/build.sh"
      env:
        MUSTER: ${{ steps.install.outputs.binary }}

    # Saved now, since a cache is not saved at the end of a job that fails.
    - name: Keep the build of muster
      if: steps.install.outputs.build-key != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.install.outputs.build-key }}
        path: ${{ steps.install.outputs.binary }}

    - id: base
      name: Find the base
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/base.sh"
      env:
        INPUT_BASE: ${{ inputs.base }}
        INPUT_TOKEN: ${{ inputs.token }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
        EVENT_HEAD: ${{ github.event.pull_request.head.sha }}

    - id: builds
      name: Find the folder of Helm and kustomize builds
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/builds.sh"
      env:
        INPUT_ARGS: ${{ inputs.args }}
        CACHE_SCOPE: ${{ format('{0}|{1}|{2}|{3}', inputs.working-directory, inputs.paths, inputs.args, inputs.all-envs) }}

    - id: restored
      name: Restore the builds of earlier runs
      if: steps.builds.outputs.folder != ''
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.builds.outputs.prefix }}
        restore-keys: ${{ steps.builds.outputs.prefix }}
        path: ${{ steps.builds.outputs.folder }}

    - id: check
      name: Check the jobs
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/check.sh"
      env:
        MUSTER: ${{ steps.install.outputs.binary }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_ALL_ENVS: ${{ inputs.all-envs }}
        INPUT_ONLY_NEW: ${{ inputs.only-new }}
        BASE: ${{ steps.base.outputs.base }}
        INPUT_DENY_WARNINGS: ${{ inputs.deny-warnings }}
        INPUT_SARIF_FILE: ${{ inputs.sarif-file }}

    - id: plan
      name: Plan the merge
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/plan.sh"
      env:
        MUSTER: ${{ steps.install.outputs.binary }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_ALL_ENVS: ${{ inputs.all-envs }}
        BASE: ${{ steps.base.outputs.base }}

    - id: built
      name: Look for new builds
      if: steps.builds.outputs.folder != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/builds.sh"
      env:
        INPUT_ARGS: ${{ inputs.args }}
        CACHE_SCOPE: ${{ format('{0}|{1}|{2}|{3}', inputs.working-directory, inputs.paths, inputs.args, inputs.all-envs) }}

    - name: Keep the builds for later runs
      if: steps.built.outputs.key != '' && steps.built.outputs.key != steps.restored.outputs.cache-matched-key
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.built.outputs.key }}
        path: ${{ steps.built.outputs.folder }}

    - name: Comment on the pull request
      if: inputs.comment == 'true' && github.event.pull_request.number && steps.plan.outputs.plan-file != ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/comment.sh"
      env:
        PLAN_FILE: ${{ steps.plan.outputs.plan-file }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        INPUT_TOKEN: ${{ inputs.token }}
        COMMENT_KEY: ${{ inputs.comment-key || format('{0}|{1}|{2}{3}', inputs.working-directory, inputs.paths, inputs.args, inputs.all-envs == 'true' && '|all-envs' || '') }}

    - id: drift
      name: Compare the rendered folder
      if: inputs.fail-on-drift == 'true' && steps.check.outputs.errors == '0'
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: bash "$GITHUB_ACTION_PATH/action/drift.sh"
      env:
        MUSTER: ${{ steps.install.outputs.binary }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_ALL_ENVS: ${{ inputs.all-envs }}
        INPUT_OUT: ${{ inputs.out }}

    # Last, so that a pull request with errors still gets its plan and its comment.
    - name: Pass or fail
      shell: bash
      run: exit "$STATUS"
      env:
        STATUS: ${{ steps.check.outputs.status }}
