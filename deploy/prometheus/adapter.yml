# For prometheus-adapter, which hands Kubernetes the load that it scales on.
rules:
  - seriesQuery: fftd_samples_total{namespace!="",pod!=""}
    resources:
      overrides:
        namespace: {resource: namespace}
        pod: {resource: pod}
    name: {as: fftd_samples_per_second}
    metricsQuery: sum by (<<.GroupBy>>) (rate(<<.Series>>{<<.LabelMatchers>>}[1m]))
