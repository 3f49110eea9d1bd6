# Copy to .github/workflows/data.yml, and change SPEC and OTHER_SPECS.
# requirements.txt must install outlier_pipeline.
name: Data
on: [push, pull_request]

permissions:
  contents: read

env:
  SPEC: examples/ci/gate.yaml
  OTHER_SPECS: examples/ci/web.yaml

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0 # diff needs the base commit
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15" # "3.14" for a spec with expectations or a suite
      - run: pip install -r requirements.txt

      - name: Check the data
        run: run-pipeline check "$SPEC" $OTHER_SPECS --junit junit.xml --markdown "$GITHUB_STEP_SUMMARY"

      - name: Show what the change of rules does
        if: ${{ !cancelled() && github.event_name == 'pull_request' }}
        continue-on-error: true # a new spec has no earlier version
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: run-pipeline diff "$SPEC" --against "$BASE" --markdown "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: junit
          path: junit.xml
