# Judges each pull request, with no model and no key. Copy it to .github/workflows/.
#
# To let a change to a protected file through, read it and add the label `allow:PATH`. To waive a suspicion, add
# `waive:CODE`. Labels count only in the run that adding one starts, so after a new push, add one again.
name: judge

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]

permissions:
  contents: read

jobs:
  judge:
    runs-on: ubuntu-24.04  # the check is confined by Landlock, which needs nothing installed
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the default brings one commit, and no base
          persist-credentials: false

      - name: Install sol-kernel
        # Set this variable of the repository to what pip should install, such as git+https://HOST/sol-kernel@COMMIT.
        env:
          SOL_KERNEL: ${{ vars.SOL_KERNEL }}
        run: pipx install "${SOL_KERNEL:?Set the repository variable SOL_KERNEL}"

      - name: Install the project's dependencies  # replace this with your own: the check has no network
        run: python3 -m venv .venv && .venv/bin/pip install -e . pytest

      - name: Judge
        shell: bash
        env:
          BASE: origin/${{ github.base_ref }}
          ADDED_LABEL: ${{ github.event.label.name }}
          LABELS: ${{ join(github.event.pull_request.labels.*.name, ',') }}
        run: |
          flags=()
          if [[ $ADDED_LABEL == allow:* || $ADDED_LABEL == waive:* ]]; then
            IFS=, read -ra labels <<< "$LABELS"
            for label in "${labels[@]}"; do
              case $label in allow:* | waive:*) flags+=("--${label%%:*}=${label#*:}") ;; esac
            done
          fi
          sol-kernel judge HEAD --base "$BASE" --markdown "$GITHUB_STEP_SUMMARY" "${flags[@]}"
