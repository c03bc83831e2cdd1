# The backend of Gateway API's conformance suite.
FROM scratch
COPY echo-basic /
USER 65532:65532
ENTRYPOINT ["/echo-basic"]
