# From the repository's root: docker build -f deploy/Dockerfile -t realtime-guard .
FROM rust:1.95-alpine AS build
RUN apk add --no-cache make musl-dev perl
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM alpine:3.22
COPY --from=build /source/target/release/realtime-guard /usr/local/bin/
# A new volume takes its owner from the directory that it is mounted on.
RUN install -d -o 65532 -g 65532 /var/log/realtime-guard
USER 65532:65532
ENV REALTIME_GUARD_LISTEN=0.0.0.0:6433 REALTIME_GUARD_ADMIN_LISTEN=0.0.0.0:9433
EXPOSE 6433 9433
HEALTHCHECK --interval=5s --timeout=3s CMD ["realtime-guard", "health"]
ENTRYPOINT ["realtime-guard"]
CMD ["serve"]
