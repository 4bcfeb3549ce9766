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
          submodules: recursive # add `lfs: true` if job files are in Git LFS
      # Checks the jobs and puts muster on PATH. Best pinned to a full commit SHA.
      - uses: OWNER/muster@v0.2.0 # zizmor: ignore[unpinned-uses]
      # A push with this token starts no further run. So if another workflow's push wins the race, this run starts over.
      - name: Render, commit and push
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git config credential.helper '!gh auth git-credential'
          git config user.name 'github-actions[bot]'
          git config user.email 'github-actions[bot]@users.noreply.github.com'
          for _ in 1 2 3; do
            muster render --out rendered
            git add --all
            git add --force rendered # a line of .gitignore may match a namespace's folder
            git diff --cached --quiet && exit
            git commit --message 'Render the jobs'
            git push origin "HEAD:$GITHUB_REF" && exit
            git fetch origin "$GITHUB_REF"
            git reset --hard FETCH_HEAD
            git submodule update --init --recursive
          done
          exit 1
