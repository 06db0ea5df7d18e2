# The targets dispatcher, worker and serve. From the project's root:
#   docker build -f docker/Dockerfile --target worker -t mayfly-worker .

ARG BASE=docker.io/library/debian:12-slim

FROM $BASE AS template
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates debian-archive-keyring mmdebstrap zstd
COPY worker/base_template.sh /
RUN sh /base_template.sh /base.tar.zst

FROM $BASE AS build
WORKDIR /src
COPY scripts/common.sh scripts/install-packages scripts/
RUN scripts/install-packages build
COPY . .
RUN make
RUN strip build/bin/mayfly* \
 && make install PREFIX=/usr DESTDIR=/staged \
 && docker/libraries build/bin/mayfly* >/libraries

FROM $BASE AS common
COPY --from=build /libraries /usr/share/mayfly/libraries
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive xargs --arg-file=/usr/share/mayfly/libraries \
    apt-get install --yes --no-install-recommends ca-certificates curl e2fsprogs tini tzdata \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged /
# As PID 1, mayfly would be deaf to signals while it starts, and would have orphans to reap.
ENTRYPOINT ["tini", "--", "mayfly"]

FROM common AS dispatcher
USER 65534:65534
ENV MAYFLY_LISTEN=0.0.0.0:7700
EXPOSE 7700
HEALTHCHECK --interval=5s --start-period=2m CMD ["curl", "-fsS", "--noproxy", "*", "127.0.0.1:7700/readyz"]
CMD ["dispatcher"]

FROM common AS host
COPY --from=template /base.tar.zst /usr/share/mayfly/
ENV MAYFLY_WORKER_BASE_TAR=/usr/share/mayfly/base.tar.zst
# The container's own root is an overlay, on which not every kernel can make sandboxes.
VOLUME /var/lib/mayfly

FROM host AS worker
ENV MAYFLY_WORKER_LISTEN=0.0.0.0:7701
EXPOSE 7701
HEALTHCHECK --interval=5s --start-period=2m CMD ["curl", "-fsS", "--noproxy", "*", "127.0.0.1:7701/readyz"]
CMD ["worker"]

FROM host AS serve
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends redis-tools \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
ENV MAYFLY_LISTEN=0.0.0.0:7700
EXPOSE 7700
HEALTHCHECK --interval=5s --start-period=2m CMD ["curl", "-fsS", "--noproxy", "*", "127.0.0.1:7700/readyz"]
CMD ["serve"]
