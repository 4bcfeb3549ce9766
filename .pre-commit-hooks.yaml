# Every hook reads the whole repo on every commit: pre-commit never passes the name of a deleted file, and jobs are
# sized together.

- id: muster-check
  name: muster check
  description: Check the GPU jobs. Builds muster from source.
  entry: muster check --allow-empty
  language: rust
  pass_filenames: false
  always_run: true
  stages: &stages [pre-commit, pre-merge-commit, manual]
  minimum_pre_commit_version: &oldest 3.2.0

- id: muster-render
  name: muster render
  description: Write the rendered folder, and fail if that changed it. Builds muster from source.
  entry: muster render --fail-on-change
  language: rust
  pass_filenames: false
  always_run: true
  stages: *stages
  minimum_pre_commit_version: *oldest

- id: muster-check-system
  name: muster check
  description: Check the GPU jobs with the muster on PATH.
  entry: muster check --allow-empty
  language: system
  pass_filenames: false
  always_run: true
  stages: *stages
  minimum_pre_commit_version: *oldest

- id: muster-render-system
  name: muster render
  description: Write the rendered folder with the muster on PATH, and fail if that changed it.
  entry: muster render --fail-on-change
  language: system
  pass_filenames: false
  always_run: true
  stages: *stages
  minimum_pre_commit_version: *oldest
