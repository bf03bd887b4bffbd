# docker build -f deploy/Dockerfile --target cpu|gpu|sandbox .
FROM debian:12-slim AS system
# libgomp1 is for llama.cpp, libnettle8 for OpenSSH's umac, and wget for health checks.
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        ca-certificates libgomp1 libnettle8 python3 tini wget \
    && rm -rf /var/lib/apt/lists/*
# The bootstrap file keeps Ray from probing cloud metadata. KubeRay starts Ray from a login
# shell, which resets PATH, hence the links.
RUN groupadd --gid 10001 shellgames \
    && useradd --uid 10001 --gid 10001 --create-home --shell /usr/sbin/nologin shellgames \
    && echo '{}' >/home/shellgames/ray_bootstrap_config.yaml \
    && install -d -o shellgames -g shellgames -m 700 /var/lib/shellgames /var/cache/shellgames \
    && ln -s /opt/shellgames/bin/shellgames /opt/shellgames/bin/ray /usr/local/bin/
# What `shellgames` sets for Ray, for when KubeRay starts it.
ENV RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1/ \
    RAY_ENABLE_AUTO_CONNECT=0 \
    RAY_ENABLE_UV_RUN_RUNTIME_ENV=0 \
    RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO=0 \
    RAY_worker_niceness=0 \
    RAY_enable_worker_prestart=0 \
    RAY_prestart_worker_first_driver=0 \
    RAY_enable_metrics_collection=0 \
    VLLM_NO_USAGE_STATS=1 \
    DO_NOT_TRACK=1
ENV SHELLGAMES_DATA_DIR=/var/lib/shellgames XDG_CACHE_HOME=/var/cache/shellgames
EXPOSE 2222 9722
ENTRYPOINT ["tini", "--", "shellgames"]
CMD ["serve", "--listen", "0.0.0.0:2222"]

# An empty project brings the dependencies, so that a change of the source leaves them cached.
FROM system AS dependencies
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
ENV PATH=/opt/shellgames/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
COPY pyproject.toml constraints.txt ./
RUN touch README.md && python3 -m venv /opt/shellgames \
    && pip install -c constraints.txt '.[postgresql]'

FROM dependencies AS build
COPY . .
RUN pip install --no-deps --force-reinstall .

FROM dependencies AS build-gpu
# vLLM has pins of its own, which constraints.txt may contradict.
RUN pip install '.[vllm]'
COPY . .
RUN pip install --no-deps --force-reinstall .

FROM system AS gpu
# Triton compiles its launchers when a model loads.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ python3-dev \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-gpu /opt/shellgames /opt/shellgames
ENV PATH=/opt/shellgames/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

# What the sandbox's agent runs on. Visitors' programs come from the farm's image.
FROM debian:12-slim AS agent
RUN apt-get update \
    && apt-get install -y --no-install-recommends libseccomp2 python3 \
    && rm -rf /var/lib/apt/lists/*

# For a current gVisor, mount its runsc at /usr/local/bin/runsc. The newer of the two is used.
FROM debian:13-slim AS gvisor
RUN apt-get update && apt-get install -y --no-install-recommends runsc

FROM system AS sandbox
# A user of its own, in the group that may use its socket.
RUN useradd --uid 10002 --gid shellgames --shell /usr/sbin/nologin sandbox \
    && install -d -o sandbox -g shellgames -m 750 /run/sandbox
COPY --from=agent / /var/lib/sysroot
COPY --from=gvisor /usr/bin/runsc /var/lib/sysroot/usr/bin/runsc
COPY --from=build /opt/shellgames /opt/shellgames
USER 10002:10001
CMD ["sandbox", "serve", "/run/sandbox/socket"]

FROM system AS cpu
COPY --from=build /opt/shellgames /opt/shellgames
USER 10001:10001
