# Copy to .github/workflows/. After each merge it renders the jobs and commits the result for Flux.
# muster.toml needs `out = "rendered"`. OWNER is a placeholder for the account that hosts muster.
name: Render

on:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: render

jobs:
  render:
    name: Render the jobs
    runs-on: ubuntu-latest
    permissions:
      contents: write # to push the rendered folder
    steps:
      # The newest commit, since a run may have waited for the one before it.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      # Checks the jobs and puts muster on PATH. Best pinned to a full commit SHA.
      - uses: OWNER/muster@v0.1.0 # zizmor: ignore[unpinned-uses]
      - run: muster render --out rendered
      # A push with this token starts no further run. If it loses a race, the run of the newer commit renders.
      - name: Commit and push
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add --all
          git diff --cached --quiet && exit
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Render the jobs'
          git -c credential.helper='!gh auth git-credential' push
