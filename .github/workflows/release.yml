name: release

# A tag such as v0.1.0 drafts a release. A manual run only builds and checks.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v5
        with:
          node-version: 20
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - name: The tag names the version
        if: github.ref_type == 'tag'
        run: test "v$(cargo pkgid -p tidegate | sed 's/.*[#@]//')" = "$GITHUB_REF_NAME"
      - run: .ci/run
      - run: .ci/installs
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with:
          name: source
          path: dist/*.tar.gz

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, platform: linux-x86_64 }
          - { runner: ubuntu-24.04-arm, platform: linux-aarch64 }
          - { runner: macos-15-intel, platform: macos-x86_64 }
          - { runner: macos-15, platform: macos-aarch64 }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the wheel, and run the main job from it
        run: pipx run --spec 'cibuildwheel>=4,<5' cibuildwheel --output-dir dist
      # The wheel's binary is built against an old system library, so it runs on more machines than ours would.
      - name: Pack the wheel's binary with its man pages and completions
        env:
          FOLDER: tidegate-${{ matrix.platform }}
        run: |
          unzip -j dist/*.whl '*.data/scripts/tidegate' -d "$FOLDER"
          chmod +x "$FOLDER/tidegate"
          export PATH="$PWD/$FOLDER:$PATH"
          .ci/smoke
          tidegate man "$FOLDER/man1"
          mkdir "$FOLDER/completions"
          tidegate completions bash >"$FOLDER/completions/tidegate.bash"
          tidegate completions zsh >"$FOLDER/completions/_tidegate"
          tidegate completions fish >"$FOLDER/completions/tidegate.fish"
          cp README.md LICENSE-* "$FOLDER"
          tar -czf "dist/$FOLDER.tar.gz" "$FOLDER"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist/*

  draft:
    if: github.event_name == 'push'
    needs: [check, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- tidegate* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes -- *
