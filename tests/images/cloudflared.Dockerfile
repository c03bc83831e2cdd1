# The real cloudflared. It starts as in Cloudflare's own image, but dials the mock edge, and skips the checks at
# start-up, which would dial Cloudflare.
FROM scratch
COPY cloudflared edge.crt /
ENV TUNNEL_EDGE=cloudflare.flaregate-stand-in.svc:7844 TUNNEL_CACERT=/edge.crt TUNNEL_NO_PRECHECKS=true
USER 65532:65532
ENTRYPOINT ["/cloudflared", "--no-autoupdate"]
