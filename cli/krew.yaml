# The release fills in the version, the repository and the checksums.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: flaregate
spec:
  version: v${VERSION}
  homepage: https://github.com/${REPOSITORY}
  shortDescription: Find out why a Cloudflare Tunnel site is down
  description: |
    Shows the state of each hostname that flaregate publishes through Cloudflare
    Tunnel, follows a URL from DNS to its endpoints, previews changes at
    Cloudflare, checks manifests offline, and checks the installation.
    It changes nothing, in the cluster or at Cloudflare.
  platforms:
    - selector:
        matchLabels:
          os: linux
          arch: amd64
      uri: https://github.com/${REPOSITORY}/releases/download/v${VERSION}/flaregate_${VERSION}_linux_amd64.tar.gz
      sha256: "${SHA256_linux_amd64}"
      bin: kubectl-flaregate
    - selector:
        matchLabels:
          os: linux
          arch: arm64
      uri: https://github.com/${REPOSITORY}/releases/download/v${VERSION}/flaregate_${VERSION}_linux_arm64.tar.gz
      sha256: "${SHA256_linux_arm64}"
      bin: kubectl-flaregate
    - selector:
        matchLabels:
          os: darwin
          arch: amd64
      uri: https://github.com/${REPOSITORY}/releases/download/v${VERSION}/flaregate_${VERSION}_darwin_amd64.tar.gz
      sha256: "${SHA256_darwin_amd64}"
      bin: kubectl-flaregate
    - selector:
        matchLabels:
          os: darwin
          arch: arm64
      uri: https://github.com/${REPOSITORY}/releases/download/v${VERSION}/flaregate_${VERSION}_darwin_arm64.tar.gz
      sha256: "${SHA256_darwin_arm64}"
      bin: kubectl-flaregate
