# A Ray cluster for evaluations, on machines of your own that have Python 3.11+, make and rsync.
# Set the addresses and the user, and run `ray up` from the repository's root.
# Run no farm on them: `ray down` ends every Ray process that it finds.
# Keep it on a private network: Ray's traffic is not encrypted. See docs/evaluation.md.
cluster_name: shellgames

provider:
  type: local
  head_ip: 10.0.0.1
  worker_ips: []

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519 # Ray copies it to the head, which starts the workers

file_mounts:
  ~/shellgames: .
  ~/.ray/auth_token: ~/.ray/auth_token
rsync_exclude: [".git", ".venv"]
rsync_filter: [".gitignore"]

setup_commands:
  - make -C ~/shellgames install
  - grep -qs deploy/ray/environment.sh ~/.bashrc || echo '. ~/shellgames/deploy/ray/environment.sh' >> ~/.bashrc

# Without a number of TPUs, Ray asks the cloud's metadata service.
head_start_ray_commands:
  - ray start --head --port=6379 --resources='{"TPU":0}' --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray start --address=$RAY_HEAD_IP:6379 --resources='{"TPU":0}'
