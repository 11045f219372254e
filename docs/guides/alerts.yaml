# Prometheus rules for kiln serve. operations.md has a section for each. They expect the job "kiln",
# which scrapes the port of --metrics-listen, and one such job for each data folder or cluster.
groups:
  - name: kiln
    rules:
      - alert: KilnHalted
        expr: max by (job, log) (kiln_halted) > 0
        for: 1m
        annotations: {summary: "Log {{ $labels.log }} is halted.", runbook: "docs/guides/operations.md#haltedalarm"}
      - alert: KilnProblem
        expr: max by (job, log) (kiln_problem) > 0
        for: 1m
        annotations: {summary: "Log {{ $labels.log }} can't take entries.", runbook: "docs/guides/operations.md#problemalarm"}
      - alert: KilnOldQueue
        expr: max by (job, log) (kiln_queue_age_seconds) > 120
        annotations: {summary: "A ticket of {{ $labels.log }} has waited for over two minutes.", runbook: "docs/guides/operations.md#oldqueuealarm"}
      - alert: KilnSilentSequencer
        expr: absent(up{job="kiln"} == 1)
        for: 5m
        annotations: {summary: "No kiln serve answers.", runbook: "docs/guides/operations.md#silentsequenceralarm"}
      - alert: KilnMissingQuorum
        expr: sum by (job, log) (increase(kiln_quorum_missed_total[5m])) > 0
        for: 6m
        annotations: {summary: "Too few witnesses cosign {{ $labels.log }}.", runbook: "docs/guides/operations.md#missingquorumalarm"}
      - alert: KilnWitnessAhead
        expr: >-
          sum by (job, log) (increase(kiln_witness_ahead_total[1h])) > 0
          or sum by (job, log) (increase(kiln_witness_conflicts_total[1h])) > 0
          or sum by (job, log) (increase(kiln_witness_stopped_total[1h])) > 0
        annotations: {summary: "A witness and a log disagree.", runbook: "docs/guides/operations.md#witnessaheadalarm"}
      - alert: KilnParkedTicket
        expr: sum by (job, log) (increase(kiln_parked_tickets_total[1h])) > 0
        annotations: {summary: "A ticket of {{ $labels.log }} was parked.", runbook: "docs/guides/operations.md#parkedticketalarm"}
      - alert: KilnErasure
        expr: max by (job, log) (kiln_erasure_age_seconds) > 600
        annotations: {summary: "An erasure or an expiry of {{ $labels.log }} is unfinished.", runbook: "docs/guides/operations.md#erasurealarm"}
      - alert: KilnApiErrors
        expr: >-
          sum by (job) (rate(kiln_http_responses_total{code=~"5.."}[5m])) / sum by (job) (rate(kiln_http_responses_total[5m])) > 0.05
          or sum by (job, log) (rate(kiln_private_http_responses_total{code=~"5.."}[5m])) / sum by (job, log) (rate(kiln_private_http_responses_total[5m])) > 0.05
        for: 10m
        annotations: {summary: "Over 5% of answers are 5xx.", runbook: "docs/guides/operations.md#apierrorsalarm"}
      - alert: KilnConfig
        expr: count by (job) (count by (job, digest) (kiln_config_info)) > 1 or max by (job) (kiln_config_refused) > 0
        for: 15m
        annotations: {summary: "Replicas have different configs, or a reload was refused.", runbook: "docs/guides/operations.md#configalarm"}
