# Copy this to .github/workflows/. Each push to main saves its run as a bundle, and a pull request is compared with the
# newest one. Until there is a baseline, the suite's gate or the verdict decides.
#
# Set the repository variable EVALFACTS_GIT_URL to evalfacts' HTTPS address, followed by `@` and a tag or commit.
#
# GitHub drops a cache that goes unused for a week. A bundle holds every input and answer, and any pull request can
# read the cache, so in a public repository keep the bundle somewhere private.
name: evaluate
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
  pull-requests: write
jobs:
  evaluate:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        env:
          EVALFACTS_GIT_URL: ${{ vars.EVALFACTS_GIT_URL }}
        run: |
          sudo apt-get update
          sudo apt-get install -y postgresql nats-server
          pip install "git+$EVALFACTS_GIT_URL"
      - uses: actions/cache/restore@v4
        if: github.event_name == 'pull_request'
        with:
          path: baseline.zip
          key: evalfacts-${{ github.event.pull_request.base.sha }}
          restore-keys: evalfacts-
      - name: Evaluate
        env:
          AGENT_KEY: ${{ secrets.AGENT_KEY }}
        run: |
          against=()
          if [ -f baseline.zip ]; then against=(--baseline baseline.zip); fi
          evalfacts run suite.yaml "${against[@]}" --output reports/junit.xml --output reports/comment.md \
            --output "markdown=$GITHUB_STEP_SUMMARY"
      - name: Comment
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository && hashFiles('reports/comment.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --body-file reports/comment.md
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evaluation
          path: reports
      - name: Export the baseline
        id: export
        if: ${{ !cancelled() && github.event_name == 'push' }}
        run: evalfacts export latest --output baseline.zip
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() && steps.export.outcome == 'success' }}
        with:
          path: baseline.zip
          key: evalfacts-${{ github.sha }}
