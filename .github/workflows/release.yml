name: Release

on:
  workflow_dispatch:
    inputs:
      dry-run:
        description: Build everything and publish nothing
        type: boolean
        default: true
      version:
        description: X.Y.Z; if empty, from the commits (for the image alone, the latest release)
        type: string
      image-only:
        description: Rebuild the guest image of a released version, and nothing else
        type: boolean
        default: false

permissions:
  contents: read

concurrency: release

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.plan.outputs.version }}
      commit: ${{ steps.plan.outputs.commit }}
      newest: ${{ steps.plan.outputs.newest }}
      image: ${{ steps.plan.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - id: plan
        env:
          GIVEN: ${{ inputs.version }}
          IMAGE_ONLY: ${{ inputs.image-only }}
        run: |
          newest=true
          if [[ $IMAGE_ONLY == true ]]; then
            latest=$(scripts/next-version --latest)
            version=${GIVEN:-$latest}
            version=${version#v}
            commit=$(git rev-parse --verify "refs/tags/v$version^{commit}")
            [[ $version == "$latest" ]] || newest=false
          else
            version=$(scripts/next-version ${GIVEN:+"$GIVEN"})
            commit=$GITHUB_SHA
          fi
          printf '%s\n' "version=$version" "commit=$commit" "newest=$newest" \
            "image=ghcr.io/${GITHUB_REPOSITORY,,}-guest" | tee -a "$GITHUB_OUTPUT"

  test:
    if: ${{ !inputs.image-only }}
    uses: ./.github/workflows/ci.yml

  binaries:
    needs: [plan, test]
    strategy:
      matrix:
        include:
          # Debian 12's glibc is the oldest that the Linux binaries run on.
          - { runner: ubuntu-24.04, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm" }
          - { runner: macos-15-intel, container: "" }
          - { runner: macos-15, container: "" }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      VERSION: ${{ needs.plan.outputs.version }}
      # Read at compile time: where this binary pulls the image of its own version.
      DOUBLECHECK_IMAGE_REPOSITORY: ${{ needs.plan.outputs.image }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - if: runner.os == 'macOS'
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/next-version --write "$VERSION" && scripts/package dist
      - uses: actions/upload-artifact@v6
        with:
          name: dist-${{ matrix.runner }}
          path: dist
          if-no-files-found: error

  image:
    needs: [plan, binaries]
    if: ${{ !cancelled() && needs.plan.result == 'success' && (inputs.image-only || needs.binaries.result == 'success') }}
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      VERSION: ${{ needs.plan.outputs.version }}
      COMMIT: ${{ needs.plan.outputs.commit }}
      TAG: ${{ needs.plan.outputs.image }}:build-${{ github.run_id }}-${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: ${{ needs.plan.outputs.commit }}
          persist-credentials: false
      - run: |
          scripts/next-version --write "$VERSION"
          docker build --pull --file Dockerfile.guest --tag "$TAG" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.version=$VERSION" \
            --label "org.opencontainers.image.revision=$COMMIT" .
      - if: ${{ !inputs.dry-run }}
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$TAG"

  tag-image:
    needs: [plan, image]
    if: ${{ !cancelled() && !inputs.dry-run && needs.image.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      packages: write
    steps:
      - env:
          TOKEN: ${{ github.token }}
          IMAGE: ${{ needs.plan.outputs.image }}
          VERSION: ${{ needs.plan.outputs.version }}
          COMMIT: ${{ needs.plan.outputs.commit }}
          NEWEST: ${{ needs.plan.outputs.newest }}
          IMAGE_ONLY: ${{ inputs.image-only }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          tag=$VERSION
          if published=$(docker buildx imagetools inspect "$IMAGE:$VERSION" --format '{{json .Image}}' 2>&1); then
            # A version's tag never changes.
            if [[ $IMAGE_ONLY == true ]]; then
              tag=$VERSION-r$GITHUB_RUN_NUMBER.$GITHUB_RUN_ATTEMPT
            elif [[ $published == *"$COMMIT"* ]]; then
              echo "$IMAGE:$VERSION is already out, from this commit."
              exit 0
            else
              echo "::error::$IMAGE:$VERSION is already out, from another commit. Release a higher version."
              exit 1
            fi
          elif [[ $published != *": not found"* ]]; then
            echo "Cannot tell whether $IMAGE:$VERSION is out: $published"
            exit 1
          fi
          tags=(--tag "$IMAGE:$tag")
          [[ $NEWEST != true ]] || tags+=(--tag "$IMAGE:latest")
          docker buildx imagetools create "${tags[@]}" "$IMAGE:build-$GITHUB_RUN_ID"-{amd64,arm64}

  publish:
    needs: [plan, binaries, tag-image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      VERSION: ${{ needs.plan.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/download-artifact@v7
        with:
          pattern: dist-*
          merge-multiple: true
          path: ${{ runner.temp }}/dist
      - name: Tag a commit that holds the version
        run: |
          # An earlier attempt may have got this far.
          ! git rev-parse --quiet --verify "refs/tags/v$VERSION" || exit 0
          scripts/next-version --write "$VERSION"
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit --all --allow-empty --message "Release $VERSION"
          git push origin "HEAD:refs/tags/v$VERSION"
      - working-directory: ${{ runner.temp }}/dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum doublecheck* >SHA256SUMS
          gh release create "v$VERSION" --verify-tag --generate-notes ./*
