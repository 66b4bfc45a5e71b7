# A tag such as v0.2.0 publishes an archive of the binary, the three images and the Helm chart.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: write
  packages: write

jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Build the images
        run: |
          docker build --target server --tag server .
          docker build --target sandbox-host --tag sandbox-host .
          docker build --target sandbox-pod --tag sandbox-pod .

      # It is the image's binary, so it is built once, and runs wherever the C library is as new as Debian 12's.
      - name: Pack the binary
        run: |
          docker cp "$(docker create server):/usr/local/bin/glovebox" "$RUNNER_TEMP/glovebox"
          test "$("$RUNNER_TEMP/glovebox" --version)" = "glovebox ${GITHUB_REF_NAME#v}" ||
            { echo "The tag is not the version in Cargo.toml." >&2; exit 1; }
          scripts/package "$RUNNER_TEMP/glovebox"

      - name: Publish the images
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for image in server sandbox-host sandbox-pod; do
            name="ghcr.io/${GITHUB_REPOSITORY,,}/$image:${GITHUB_REF_NAME#v}"
            docker tag "$image" "$name"
            docker push "$name"
          done

      - name: Publish the chart
        run: |
          repository="ghcr.io/${GITHUB_REPOSITORY,,}" version=${GITHUB_REF_NAME#v}
          sed -i "s|^  repository: \"\"|  repository: $repository|" chart/values.yaml
          helm package chart --version "$version" --app-version "$version" --destination "$RUNNER_TEMP"
          helm push "$RUNNER_TEMP/glovebox-$version.tgz" "oci://$repository/charts"

      - name: Publish the archive
        run: gh release create "$GITHUB_REF_NAME" target/package/glovebox-* --verify-tag --notes "CHANGELOG.md has the steps to upgrade."
