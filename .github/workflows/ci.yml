name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # Debian's, because Ubuntu's chromium is a snap. The tests need an init to reap orphans.
    container:
      image: python:3.15
      options: --init --shm-size=1g
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # The upgrade test runs the released commits.
      - run: .ci/run
      - run: make test-slow
