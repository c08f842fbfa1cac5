# Fleet totals. Brokers are each other's clients, so a request between two of them is seen twice:
# as direction="out" where it is sent, and as direction="in" where it arrives. These count arrivals.
groups:
  - name: kafkatap-fleet
    rules:
      - record: job_api_version:kafkatap_requests:rate5m
        expr: sum by (job, api, api_version) (rate(kafkatap_requests_total{direction="in"}[5m]))

      - record: job_broker:kafkatap_requests:rate5m
        expr: sum by (job, broker) (rate(kafkatap_requests_total{direction="in"}[5m]))

      - record: job_client:kafkatap_requests:rate5m
        expr: sum by (job, client_id) (rate(kafkatap_requests_total{direction="in"}[5m]))

      - record: job_client:kafkatap_request_bytes:rate5m
        expr: sum by (job, client_id) (rate(kafkatap_request_bytes_total{direction="in"}[5m]))

      - record: job_client:kafkatap_response_bytes:rate5m
        expr: sum by (job, client_id) (rate(kafkatap_response_bytes_total{direction="in"}[5m]))

      - record: job_api_error:kafkatap_response_errors:rate5m
        expr: sum by (job, api, error) (rate(kafkatap_response_errors_total{direction="in"}[5m]))

      - record: job_api:kafkatap_request_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (job, api, le) (
            rate(kafkatap_request_duration_seconds_bucket{direction="in"}[5m])
          ))

      # A daemon shows a topic's id until it sees the name, which another daemon may know already.
      - record: job_topic:kafkatap_topic_requests:rate5m
        expr: |
          sum by (job, topic, api, client_id) (
            label_replace(
              rate(kafkatap_topic_requests_total{direction="in"}[5m]),
              "topic_id", "$1", "topic", "(.*)"
            )
            * on (job, topic_id) group_left (topic) topk by (job, topic_id) (
              1, kafkatap_topic_info{topic_id!="(other)", topic!="(other)"}
            )
            or ignoring (topic) label_replace(
              rate(kafkatap_topic_requests_total{direction="in"}[5m]),
              "topic_id", "$1", "topic", "(.*)"
            )
          )
