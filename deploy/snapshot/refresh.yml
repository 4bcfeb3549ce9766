# Copy to .github/workflows/. Each night it captures the cluster and commits the file.
# muster.toml needs `snapshot = "cluster/snapshot.json"`. OWNER is a placeholder for the account that hosts muster.
name: Refresh the snapshot

on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: snapshot

jobs:
  refresh:
    name: Capture the cluster
    runs-on: ubuntu-latest # it must be able to reach the API server
    timeout-minutes: 30
    environment: cluster # holds the secret KUBECONFIG, for the account in rbac.yaml
    permissions:
      contents: write # to push the snapshot
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.ref }}
          persist-credentials: false
      # Puts muster on PATH. Best pinned to a full commit SHA.
      - uses: OWNER/muster@v0.2.0 # zizmor: ignore[unpinned-uses]
        # It also checks the jobs, which may fail for want of the very snapshot that comes next.
        continue-on-error: true
      - name: Capture
        env:
          CREDENTIALS: ${{ secrets.KUBECONFIG }}
        # Through a pipe, so that they are never on disk.
        run: printenv CREDENTIALS | muster snapshot --kubeconfig /dev/stdin --output cluster/snapshot.json
      # A push with this token starts no further run.
      - name: Commit and push
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add cluster/snapshot.json
          git diff --cached --quiet && exit
          git config user.name 'github-actions[bot]'
          git config user.email 'github-actions[bot]@users.noreply.github.com'
          git commit --message 'Refresh the cluster snapshot'
          git -c credential.helper='!gh auth git-credential' pull --rebase
          git -c credential.helper='!gh auth git-credential' push
