# From the repository's root: docker build -f deploy/Dockerfile -t streamminer .
FROM python:3.14-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY streamminer streamminer
COPY consumers consumers
ARG EXTRAS=fast,msk,registry
RUN python -m venv /opt/streamminer \
    && /opt/streamminer/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.14-slim
COPY --from=build /opt/streamminer /opt/streamminer
COPY --chmod=755 deploy/entrypoint.sh deploy/compile_kernels.py /opt/streamminer/bin/
ENV PATH=/opt/streamminer/bin:$PATH
RUN mkdir /opt/streamminer/kernels \
    && entrypoint.sh python /opt/streamminer/bin/compile_kernels.py \
    && mv /tmp/kernels/* /opt/streamminer/kernels/ \
    && rmdir /tmp/kernels \
    && chmod -R a+rX /opt/streamminer/kernels
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["entrypoint.sh"]
CMD ["streamminer", "run"]
