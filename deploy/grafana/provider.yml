apiVersion: 1
providers:
  - {name: ShellGames, type: file, options: {path: /etc/grafana/dashboards}}
