# A Ray cluster for evaluations, on machines of your own that have Python 3.11+, make and rsync.
# Set the addresses and the user, and run `ray up` from the repository's root.
# Run no farm on them: `ray up` and `ray down` end every Ray process that they find.
# Keep it on a private network: Ray's traffic is not encrypted. See docs/evaluation.md.
cluster_name: shellgames

provider:
  type: local
  head_ip: 10.0.0.1
  worker_ips: []

auth:
  ssh_user: ubuntu
  ssh_private_key: ~/.ssh/id_ed25519 # Ray copies it to the head, which starts the workers

# Not the whole checkout: Ray reads every file of a mount, even one that rsync is to leave out.
# It adds your token from RAY_AUTH_TOKEN or ~/.ray/auth_token, or makes one.
file_mounts:
  ~/shellgames/actors: actors
  ~/shellgames/cluster: cluster
  ~/shellgames/evaluation: evaluation
  ~/shellgames/shellgames: shellgames
  ~/shellgames/ssh_gateway: ssh_gateway
  ~/shellgames/deploy/ray: deploy/ray
  ~/shellgames/Makefile: Makefile
  ~/shellgames/README.md: README.md
  ~/shellgames/constraints.txt: constraints.txt
  ~/shellgames/pyproject.toml: pyproject.toml
rsync_exclude: ["__pycache__"]

setup_commands:
  - make -C ~/shellgames install
  - grep -qs deploy/ray/environment.sh ~/.bashrc || echo '. ~/shellgames/deploy/ray/environment.sh' >> ~/.bashrc

# Without its address, Ray looks for a route to a public server. Without a number of TPUs, it asks
# the cloud's metadata service. Its second autoscaler never starts a worker of this provider.
head_start_ray_commands:
  - ray stop --force
  - RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --node-ip-address=$NODE_IP --resources='{"TPU":0}' --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop --force
  - ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$NODE_IP --resources='{"TPU":0}'
