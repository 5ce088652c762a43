# docker build --target cpu -t deadpan:cpu .
# docker build --target gpu -t deadpan:gpu .
#
# A base image needs python3 (3.11 or newer) with venv. The GPU image needs no CUDA base: its
# libraries come from pip, and its driver from the host.
ARG CPU_BASE=python:3.11-slim-bookworm
ARG GPU_BASE=${CPU_BASE}

FROM ${CPU_BASE} AS cpu-build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE NOTICE ./
COPY service service
RUN python3 -m venv /opt/deadpan \
    && /opt/deadpan/bin/pip install --no-cache-dir --constraint constraints.txt .

# Built on its own base, because an environment only runs on the Python that made it.
FROM ${GPU_BASE} AS gpu-build
COPY --from=cpu-build /src /src
WORKDIR /src
COPY requirements-gpu.txt ./
RUN python3 -m venv /opt/deadpan \
    && /opt/deadpan/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/deadpan/bin/pip uninstall --yes onnxruntime \
    && /opt/deadpan/bin/pip install --no-cache-dir --constraint constraints.txt -r requirements-gpu.txt

FROM ${GPU_BASE} AS gpu
COPY --from=gpu-build /opt/deadpan /opt/deadpan
ENV PATH=/opt/deadpan/bin:$PATH DEADPAN_HOST=0.0.0.0 DEADPAN_PORT=8000 DEADPAN_DEVICE=cuda \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s CMD ["python", "-m", "deadpan.probe"]
ENTRYPOINT ["deadpan"]
CMD ["serve"]

# Last, so that it is the default target.
FROM ${CPU_BASE} AS cpu
COPY --from=cpu-build /opt/deadpan /opt/deadpan
ENV PATH=/opt/deadpan/bin:$PATH DEADPAN_HOST=0.0.0.0 DEADPAN_PORT=8000
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s CMD ["python", "-m", "deadpan.probe"]
ENTRYPOINT ["deadpan"]
CMD ["serve"]
