# One machine. docs/deployment.md explains the profiles and the variables.
name: shellgames

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

services:
  honeypot:
    <<: *confined
    image: shellgames:cpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: [serve, --config, /etc/shellgames.toml, --model, "${MODEL:-none}"]
    ports: ["${LISTEN:-127.0.0.1:2222}:2222"]
    environment: [OPENAI_API_KEY, OPENAI_BASE_URL]
    volumes:
      - ./compose.toml:/etc/shellgames.toml:ro
      - data:/var/lib/shellgames
      - models:/var/cache/shellgames
    read_only: true
    tmpfs: [/tmp]
    shm_size: 1100m  # above ray.object_store_mb
    stop_grace_period: 90s
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:9722/readyz"]
      interval: 10s
      start_period: 2m
    depends_on:
      image: {condition: service_completed_successfully, required: false}
      vllm: {condition: service_healthy, required: false}

  # Builds the decoys' images, and ends. Its jail needs namespaces, which Docker's defaults forbid.
  image:
    image: shellgames:cpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: cpu}
    command: [image, build, --config, /etc/shellgames.toml]
    volumes:
      - ./compose.toml:/etc/shellgames.toml:ro
      - models:/var/cache/shellgames
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    logging: {driver: local}

  vllm:
    <<: *confined
    profiles: [gpu]
    image: shellgames:gpu
    build: {context: .., dockerfile: deploy/Dockerfile, target: gpu}
    entrypoint: [tini, --, vllm, serve]
    command: ["${GPU_MODEL:-}", --host, 0.0.0.0, --max-model-len, "16384", --enable-prefix-caching]
    environment: [HF_TOKEN]
    volumes: ["models:/var/cache/shellgames"]
    shm_size: 4g
    healthcheck:
      test: [CMD, wget, -qO-, "http://127.0.0.1:8000/health"]
      interval: 10s
      start_period: 30m  # the first start fetches the weights
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  prometheus:
    <<: *confined
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *confined
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/shellgames.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/shellgames.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/shellgames.json:ro
      - grafana:/var/lib/grafana

volumes: {data: {}, models: {}, prometheus: {}, grafana: {}}
