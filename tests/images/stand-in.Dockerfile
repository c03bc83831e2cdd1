# The stand-in for Cloudflare's API, the mock edge and an origin.
FROM scratch
COPY stand-in edge /
COPY certificate /certificate
USER 65532:65532
