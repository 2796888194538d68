name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 35
    container:
      # .ci/run installs Debian's packages, as root.
      image: debian:bookworm
      # bubblewrap needs namespaces, which Docker denies by default.
      # An overlay cannot be written on the container's own overlay, so /tmp is a volume.
      options: --privileged --init --volume /tmp
    steps:
      - run: apt-get update -qq && apt-get install -y -qq bzip2 ca-certificates git
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v3
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: bash .ci/run
