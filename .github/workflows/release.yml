# A tag such as v1.2.3 builds everything and publishes it. A run by hand only builds.
# ARCHITECTURE.md lists the variables and secrets.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  binary:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { platform: linux-arm64, target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, target: x86_64-apple-darwin, runner: macos-15-intel }
          - { platform: darwin-arm64, target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    env:
      PLATFORM: ${{ matrix.platform }}
      TARGET: ${{ matrix.target }}
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$TARGET"
      - name: Compare the tag with Cargo.toml
        if: github.event_name == 'push'
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[0].version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::Cargo.toml has version $version, so the tag must be v$version."
            exit 1
          fi
      - name: Install a C compiler for musl, which AWS-LC and OpenSSL need
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - name: Build the binary and its wheel
        run: |
          build=(build --release --target "$TARGET" --out dist)
          # A static binary runs with either C library, so its wheel has both tags.
          if [ "$RUNNER_OS" = Linux ]; then build+=(--compatibility manylinux_2_17 musllinux_1_1); fi
          pipx run --spec 'maturin>=1.9,<2' maturin "${build[@]}"
      - name: Try the binary, and archive it
        run: |
          cp "target/$TARGET/release/realtime-guard" .
          status=0
          ./realtime-guard check - <<<'drop table realtime.messages' || status=$?
          [ "$status" = 1 ]
          tar -czf "dist/realtime-guard-$PLATFORM.tar.gz" realtime-guard LICENSE
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.platform }}
          path: dist
          if-no-files-found: error

  npm:
    needs: binary
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: archives
      - run: |
          binaries=()
          for archive in archives/*.tar.gz; do
            platform=$(basename "${archive#*/realtime-guard-}" .tar.gz)
            tar -xzf "$archive" --one-top-level="$platform"
            binaries+=("$platform=$platform/realtime-guard")
          done
          node packaging/npm/build.js dist "${binaries[@]}"
      - uses: actions/upload-artifact@v6
        with:
          name: dist-npm
          path: dist
          if-no-files-found: error

  image:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: |
          docker build -f deploy/Dockerfile -t "realtime-guard:$ARCH" .
          docker run --rm "realtime-guard:$ARCH" --version
          docker save -o "$ARCH.tar" "realtime-guard:$ARCH"
      - uses: actions/upload-artifact@v6
        with:
          name: image-${{ matrix.arch }}
          path: ${{ matrix.arch }}.tar
          if-no-files-found: error

  # From here on no job checks out or builds code, since each holds a right to publish.
  release:
    if: github.event_name == 'push'
    needs: [npm, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
      - run: |
          sha256sum realtime* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes realtime* SHA256SUMS
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

  publish-npm:
    if: vars.PUBLISH_NPM == 'true'
    needs: release
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      # Trusted publishing needs npm 11.5.1 or later, which Node.js 24 brings.
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - uses: actions/download-artifact@v7
        with:
          name: dist-npm
      # The main package goes last, so that nobody installs it before its binaries are there.
      - run: |
          for package in ./realtime-guard-{linux,darwin}-*.tgz ./realtime-guard-[0-9]*.tgz; do
            npm publish "$package"
          done

  publish-wheels:
    if: vars.PUBLISH_PYPI == 'true'
    needs: release
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: all
      - run: mkdir dist && mv all/*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  publish-image:
    if: vars.IMAGE != ''
    needs: release
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v7
        with:
          pattern: image-*
          merge-multiple: true
      - run: |
          docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin <<<"$REGISTRY_TOKEN"
          tag=$IMAGE:${GITHUB_REF_NAME#v}
          for arch in amd64 arm64; do
            docker load -i "$arch.tar"
            docker tag "realtime-guard:$arch" "$tag-$arch"
            docker push "$tag-$arch"
          done
          docker buildx imagetools create -t "$tag" -t "$IMAGE:latest" "$tag-amd64" "$tag-arm64"
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_TOKEN: ${{ secrets.REGISTRY_TOKEN }}
