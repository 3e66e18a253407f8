# Gives the services this host's bubblewrap, for a base image that cannot get Debian's security updates.
x-bubblewrap: &bubblewrap
  volumes: ["${TRIAL_BWRAP}:/usr/bin/bwrap:ro"]
services:
  run-executor: *bubblewrap
  worktree-provisioner: *bubblewrap
  placement: *bubblewrap
