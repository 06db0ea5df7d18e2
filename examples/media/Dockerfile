# The base template, with ffmpeg, ImageMagick and a font for captions.
FROM base

ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ffmpeg imagemagick fonts-dejavu-core \
    && apt-get clean \
    && rm -r /var/lib/apt/lists/*

COPY --chmod=755 title-card /usr/local/bin/
