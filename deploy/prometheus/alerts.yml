groups:
  - name: shellgames
    rules:
      - alert: GatewayDown
        expr: up{job="shellgames"} == 0
        for: 2m
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: GatewayNotReady
        expr: shellgames_ready == 0
        for: 5m
        annotations: {summary: "{{ $labels.instance }} takes no new logins; /readyz says why."}
      - alert: StoreFailing
        expr: shellgames_store_failing == 1
        for: 2m
        annotations: {summary: "{{ $labels.instance }} cannot save its visitors' views."}
      - alert: EventsLost
        expr: increase(shellgames_events_lost_total[10m]) > 0
        annotations: {summary: "{{ $labels.instance }} could not write to its event log."}
      - alert: SinkLosing
        expr: increase(shellgames_sink_lost_total[10m]) > 0
        annotations: {summary: "{{ $labels.instance }} loses messages for {{ $labels.sink }}."}
      - alert: DiskFilling
        expr: shellgames_disk_free_bytes < 2 ^ 30
        for: 5m
        annotations: {summary: "{{ $labels.instance }} has less than 1 GiB left."}
      - alert: ModelFailing  # guesses are cancelled and shed as a matter of course
        expr: >-
          max by (job) (
            sum by (job, instance) (
              rate(shellgames_model_requests_total{outcome!~"ok|cancelled|overload|budget"}[10m])
            ) > sum by (job, instance) (rate(shellgames_model_requests_total{outcome="ok"}[10m]))
          )
        for: 5m
        annotations: {summary: "More model requests fail than succeed; the farm's log says why."}
      - alert: InternalFaults
        expr: increase(shellgames_logged_events_total{eventid="shellgames.fault"}[1h]) > 0
        annotations: {summary: "A visitor of {{ $labels.instance }} met a bug; see its log."}
