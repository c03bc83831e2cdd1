# The stand-ins for Cloudflare, cloudflared and an origin. It starts as cloudflared's own image does.
FROM scratch
COPY stand-in /
ENV TUNNEL_EDGE=cloudflare.flaregate-stand-in.svc:7844
USER 65532:65532
ENTRYPOINT ["/stand-in", "cloudflared", "--no-autoupdate"]
