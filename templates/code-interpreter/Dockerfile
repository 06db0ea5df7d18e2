# What `e2b-code-interpreter` expects of a sandbox. See docs/e2b-templates.md.
ARG BASE=base
FROM $BASE

# Cells install what else they need with a plain `pip install`.
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-pip \
    && apt-get clean \
    && rm -r /var/lib/apt/lists/* /usr/lib/python3*/EXTERNALLY-MANAGED

COPY requirements.txt /opt/code-interpreter/
RUN pip install --no-cache-dir --no-deps --root-user-action=ignore \
        -r /opt/code-interpreter/requirements.txt

COPY interpreter /opt/code-interpreter/interpreter
RUN python3 -m compileall -q /opt/code-interpreter

USER user
WORKDIR /home/user
ENV PATH=/home/user/.local/bin:$PATH
# The list of fonts is made now, and not in each sandbox. Python looks for what the user has
# installed only if that folder was there when it started.
RUN python3 -c "import matplotlib.font_manager" && mkdir -p "$(python3 -m site --user-site)"

LABEL mayfly.start="cd /opt/code-interpreter && exec python3 -m interpreter.server" \
      mayfly.ready="bash -c ': </dev/tcp/127.0.0.1/49999'"
