# One image for the controller, the agent and the Jobs on the nodes.
# Another base needs Python 3.11 or later with venv, /usr/sbin/chroot and /bin/mount.
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY remediator remediator
# The root file system is read-only, so the import compiles now what every start needs.
RUN python3 -m venv /opt/pip \
    && python3 -m venv --without-pip /opt/remediator \
    && /opt/pip/bin/pip --python /opt/remediator/bin/python install --no-cache-dir --no-compile --constraint constraints.txt . \
    && cd / \
    && /opt/remediator/bin/python -c 'import remediator.cli, remediator.web.server, remediator.node.agent' \
    && /opt/remediator/bin/python -m compileall -q /opt/remediator/lib/python3*/site-packages/remediator

FROM ${BASE}
COPY --from=build /opt/remediator /opt/remediator
ENV PATH=/opt/remediator/bin:/usr/local/bin:/usr/bin:/bin
# The agent and the Jobs ask for root in their own manifests.
USER 65532:65532
RUN test -x /usr/sbin/chroot && test -x /bin/mount && remediator --help >/dev/null
ENTRYPOINT ["remediator"]
