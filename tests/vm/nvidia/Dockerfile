# Stands in for NVIDIA's images: the driver's, the device plugin's, dcgm-exporter's and DCGM's.
ARG BASE
FROM ${BASE}
RUN python3 -m venv /opt/operands && /opt/operands/bin/pip install --no-cache-dir grpcio
COPY bin /usr/bin
COPY operands.py standin.py /opt/
RUN ln -s nvidia-smi /usr/bin/dcgmi && ln -s true /usr/bin/nv-hostengine
# As the pods' sandbox.
ENTRYPOINT ["sh", "-c", "trap exit TERM; sleep infinity & wait"]
