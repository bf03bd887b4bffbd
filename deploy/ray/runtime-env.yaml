# For `ray job submit --runtime-env`, from the repository's root. See docs/evaluation.md.
# The job brings this checkout's code and cases. The nodes need ShellGames's dependencies installed.
working_dir: "."
excludes: [".git", "docs", "tests"]
env_vars:
  RAY_USAGE_STATS_ENABLED: "0"
  VLLM_NO_USAGE_STATS: "1"
  DO_NOT_TRACK: "1"
