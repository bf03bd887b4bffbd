# What `python` and `ray` need on a node of cluster.yaml. Each login shell there reads this.
export PATH="$HOME/shellgames/.venv/bin:$PATH"
export RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
NODE_IP=$(echo "$SSH_CONNECTION" | cut -d ' ' -f 3) # the address at which this login arrived
