# Adds the sandbox: docker compose -f compose.yaml -f compose.gvisor.yaml up -d
services:
  honeypot:
    environment:
      SHELLGAMES_SANDBOX__DRIVER: gvisor
      SHELLGAMES_SANDBOX__SOCKET: /run/sandbox/socket
    volumes: ["sandbox:/run/sandbox"]
    depends_on:
      sandbox: {condition: service_healthy}

  # Strangers' programs run here, as another user, with no network and none of the farm's secrets.
  sandbox:
    image: shellgames:sandbox
    build: {context: .., dockerfile: deploy/Dockerfile, target: sandbox}
    restart: unless-stopped
    network_mode: none
    read_only: true
    tmpfs: [/tmp]
    volumes: ["sandbox:/run/sandbox"]
    cap_drop: [ALL]
    # gVisor makes namespaces and mounts a /proc, which Docker's defaults forbid.
    security_opt:
      - no-new-privileges:true
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    mem_limit: 16g
    pids_limit: 8192
    logging: {driver: local}
    healthcheck:
      test: [CMD, test, -S, /run/sandbox/socket]
      interval: 3s

volumes: {sandbox: {}}
