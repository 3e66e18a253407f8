# One image for every service.

# Only the manifests, so that a change to the code does not install the dependencies again.
FROM node:24-bookworm-slim AS manifests
WORKDIR /app
COPY . .
RUN find . -type f ! -name package.json ! -name package-lock.json -delete && find . -type d -empty -delete

FROM node:24-bookworm-slim AS dependencies
WORKDIR /app
COPY --from=manifests /app .
RUN npm ci --omit=dev --ignore-scripts

FROM node:24-bookworm-slim AS dashboard
WORKDIR /app
COPY --from=manifests /app .
RUN npm ci --workspace @brood/dashboard --ignore-scripts
COPY tsconfig.base.json .
COPY packages/shared packages/shared
COPY packages/dashboard packages/dashboard
RUN npm run build --workspace @brood/dashboard

FROM node:24-bookworm-slim
RUN if ! (command -v git && command -v bwrap && command -v ssh && command -v tini); then \
      apt-get update \
      && apt-get install -y --no-install-recommends bubblewrap ca-certificates git openssh-client tini \
      && rm -rf /var/lib/apt/lists/*; \
    fi
# A new volume takes its owner from the folder that it is mounted on.
RUN install -d -o node -g node -m 700 /data /redis-data /run/secrets/brood \
    && install -d -o node -g node /workspace \
    && install -d -m 1777 /home/brood \
    && printf '#!/bin/sh\nexec sh /app/infra/as-owner.sh node /app/packages/cli/bin/brood.js "$@"\n' >/usr/local/bin/brood \
    && chmod 755 /usr/local/bin/brood
COPY --from=dependencies --chown=node:node /app /app
COPY --chown=node:node . /app
COPY --from=dashboard --chown=node:node /app/packages/dashboard/dist /app/packages/dashboard/dist
# Brood may run as any user, whatever the umask of the checkout was.
RUN find /app ! -type l ! -perm -o=r -exec chmod a+rX {} +

# The default workspace: a copy of the repository, under git so that worktrees work.
USER node
WORKDIR /workspace
COPY --chown=node:node . .
RUN git init -q -b main && git add -A && git -c user.name=Brood -c user.email=brood@localhost commit -qm 'Copy of Brood'

ENV NODE_ENV=production BROOD_DATA_DIR=/data BROOD_WORKSPACE=/workspace BROOD_HOST=0.0.0.0
EXPOSE 7600
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s \
  CMD ["sh", "/app/infra/as-owner.sh", "node", "-e", "fetch(`http://127.0.0.1:${process.env.BROOD_PORT || 7600}/readyz`).then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["sh", "/app/infra/as-owner.sh", "tini", "--"]
CMD ["brood", "--help"]
