# An image for placed children. The `docker` provider needs git in it; machines.sh needs sshd as well.
#
#   docker build -t brood-worker infra/placement
FROM node:24-bookworm-slim
RUN if ! (command -v git && command -v sshd); then \
      apt-get update \
      && apt-get install -y --no-install-recommends ca-certificates git openssh-server ripgrep \
      && rm -rf /var/lib/apt/lists/*; \
    fi
# Each machine makes its own host key. To sshd, a password of "*" is none, while the default "!" locks the account.
RUN rm -f /etc/ssh/ssh_host_* && mkdir -p /run/sshd && usermod -p '*' node
USER node
