# Build from the root of the repository: `make image`, or `docker build -f deploy/Dockerfile -t millrace .`

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=devel
RUN CGO_ENABLED=0 GOOS="$TARGETOS" GOARCH="$TARGETARCH" go build -trimpath -o /image/usr/bin/millrace \
      -ldflags "-s -w -X github.com/millrace-broker/millrace/internal/version.release=$VERSION" ./cmd/millrace \
 && install -D -m 644 LICENSE /image/usr/share/doc/millrace/LICENSE \
 && GOOS="$TARGETOS" GOARCH="$TARGETARCH" .ci/notices >/image/usr/share/doc/millrace/THIRD-PARTY-NOTICES \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && echo 'appuser:x:1000:1000::/var/lib/kafka:/sbin/nologin' >/image/etc/passwd \
 && install -d -m 1777 /image/tmp \
 && install -d -m 775 -o 1000 -g 0 /image/var/lib/kafka/data /image/etc/kafka/secrets

# The user and the paths are those of Confluent's image, so that its volumes fit.
# Group 0 may write too, for platforms that choose the user themselves.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
ENV MILLRACE_IMAGE=true
USER 1000:1000
# Commands write their files here, such as the journal of a rebalance, which must outlast the container.
WORKDIR /var/lib/kafka/data
VOLUME ["/var/lib/kafka/data", "/etc/kafka/secrets"]
EXPOSE 9092 9404
HEALTHCHECK --interval=10s --timeout=10s --start-period=5m CMD ["millrace", "healthcheck"]
ENTRYPOINT ["millrace"]
CMD ["serve"]
