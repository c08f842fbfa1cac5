rule_files: [../rules.yml]
evaluation_interval: 1m

tests:
  - name: a request between two brokers counts once
    interval: 1m
    input_series:
      - series: kafkatap_requests_total{job="k", instance="b1", direction="out", broker="b2", api="Fetch", api_version="17", client_id="replica"}
        values: 0+60x10
      - series: kafkatap_requests_total{job="k", instance="b2", direction="in", broker="b2", api="Fetch", api_version="17", client_id="replica"}
        values: 0+60x10
    promql_expr_test:
      - eval_time: 10m
        expr: '{__name__=~".*:kafkatap_requests:rate5m"}'
        exp_samples:
          - {value: 1, labels: 'job_api_version:kafkatap_requests:rate5m{job="k", api="Fetch", api_version="17"}'}
          - {value: 1, labels: 'job_broker:kafkatap_requests:rate5m{job="k", broker="b2"}'}
          - {value: 1, labels: 'job_client:kafkatap_requests:rate5m{job="k", client_id="replica"}'}

  - name: a topic id takes the name that another daemon saw, and an unknown one stays
    interval: 1m
    input_series:
      - series: kafkatap_topic_requests_total{job="k", instance="b1", direction="in", topic="orders"}
        values: 0+60x10
      - series: kafkatap_topic_requests_total{job="k", instance="b2", direction="in", topic="AAAA"}
        values: 0+120x10
      - series: kafkatap_topic_requests_total{job="k", instance="b2", direction="in", topic="BBBB"}
        values: 0+240x10
      - series: kafkatap_topic_info{job="k", instance="b1", topic_id="AAAA", topic="orders"}
        values: 1x10
      - series: kafkatap_topic_info{job="k", instance="b3", topic_id="AAAA", topic="orders"}
        values: 1x10
    promql_expr_test:
      - eval_time: 10m
        expr: sum by (topic) (job_topic:kafkatap_topic_requests:rate5m)
        exp_samples:
          - {value: 3, labels: '{topic="orders"}'}
          - {value: 4, labels: '{topic="BBBB"}'}
