# docker compose up --build --wait
# docker compose exec gateway brood info
#
# The settings are in docs/operating.md.
name: brood

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# What bubblewrap needs to sandbox commands.
x-sandboxing: &sandboxing
  security_opt:
    - no-new-privileges:true
    - seccomp=./infra/executor-seccomp.json # To make namespaces.
    - systempaths=unconfined # To mount a fresh /proc.
    - apparmor=unconfined # Docker's AppArmor profile forbids every mount.

x-service: &service
  <<: *confined
  # The image's user, `node`, who cannot use these capabilities. With a mounted workspace, root for as long as
  # infra/as-owner.sh takes to become that folder's owner.
  user: ${BROOD_WORKSPACE:+root}
  cap_add: [SETUID, SETGID, SETPCAP, SETFCAP]
  image: brood:local
  pull_policy: never
  restart: unless-stopped
  stop_grace_period: ${BROOD_STOP_GRACE:-40s} # An executor drains for 25 s, and may take 10 s more to stop.
  depends_on:
    redis: { condition: service_healthy }
  env_file:
    - { path: .env, required: false } # For the ${VARIABLES} of your configuration file.
  environment:
    ANTHROPIC_API_KEY:
    OPENAI_API_KEY:
    GEMINI_API_KEY:
    GOOGLE_GENERATIVE_AI_API_KEY:
    OPENROUTER_API_KEY:
    XAI_API_KEY:
    DEEPSEEK_API_KEY:
    MISTRAL_API_KEY:
    GROQ_API_KEY:
    AWS_BEARER_TOKEN_BEDROCK:
    AWS_REGION:
    GOOGLE_VERTEX_API_KEY:
    GOOGLE_VERTEX_PROJECT:
    GOOGLE_VERTEX_LOCATION:
    AZURE_OPENAI_ENDPOINT:
    AZURE_OPENAI_API_KEY:
    AZURE_API_KEY:
    BROOD_TOKEN:
    BROOD_DATABASE_URL: # PostgreSQL. Without it, history is in SQLite on the data volume.
    BROOD_LOG_LEVEL:
    BROOD_PORT: ${BROOD_PORT:-7600}
    # These mean something else outside the container, so the values in .env must not get through.
    BROOD_CONFIG: /brood.json5
    BROOD_DATA_DIR: /data
    BROOD_HOST: 0.0.0.0
    BROOD_URL: ""
    BROOD_WORKSPACE: /workspace
    REDIS_URL: ""
    REDIS_URL_FILE: /run/secrets/brood/url
    BROOD_PRODUCER_URL_FILE: /run/secrets/brood/producer-url
  volumes:
    - data:/data:nocopy # Or Docker would give it back to the image's user while it is empty.
    - secrets:/run/secrets/brood:ro
    - ${BROOD_WORKSPACE:-workspace}:/workspace
    - type: bind
      source: ${BROOD_CONFIG:-./infra/default-config.json5}
      target: /brood.json5
      read_only: true
      bind: { create_host_path: false }

services:
  # Builds the image, readies the volumes, and exits.
  secrets:
    <<: *confined
    image: brood:local
    pull_policy: build
    build: { context: ., dockerfile: infra/Dockerfile }
    network_mode: none
    healthcheck: { disable: true }
    user: ${BROOD_WORKSPACE:+root}
    cap_add: [SETUID, SETGID, CHOWN, DAC_OVERRIDE]
    environment:
      BROOD_REDIS_MAXMEMORY:
    entrypoint: [sh, /app/infra/prepare-volumes.sh]
    command: ["redis:6379", "127.0.0.1:${BROOD_REDIS_PORT:-7679}"]
    volumes:
      - data:/data
      - secrets:/run/secrets/brood
      - ${BROOD_WORKSPACE:-workspace}:/workspace
      - redis:/redis-data # Mounted here only to make it belong to user 1000.

  redis:
    <<: *confined
    image: redis:7
    user: "1000:1000"
    restart: unless-stopped
    command: [redis-server, /run/secrets/brood/redis.conf]
    depends_on:
      secrets: { condition: service_completed_successfully }
    ports: ["127.0.0.1:${BROOD_REDIS_PORT:-7679}:6379"]
    volumes:
      - secrets:/run/secrets/brood:ro
      - { type: volume, source: redis, target: /data, volume: { nocopy: true } }
    healthcheck:
      test: REDISCLI_AUTH=$$(cat /run/secrets/brood/password) redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 5m # It replays its append-only file first.

  gateway:
    <<: *service
    command: [brood, service, gateway]
    ports: ["127.0.0.1:${BROOD_GATEWAY_PORTS:-${BROOD_PORT:-7600}}:${BROOD_PORT:-7600}"]

  spawn-admission:
    <<: *service
    command: [brood, service, spawn-admission]

  run-executor:
    <<: [*sandboxing, *service]
    command: [brood, service, run-executor]

  completion-announcer:
    <<: *service
    command: [brood, service, completion-announcer]

  worktree-provisioner:
    <<: [*sandboxing, *service]
    command: [brood, service, worktree-provisioner]

  placement:
    <<: [*sandboxing, *service]
    command: [brood, service, placement]

volumes:
  data:
  redis:
  secrets:
  workspace:
