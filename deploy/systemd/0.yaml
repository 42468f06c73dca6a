# /etc/fftd/0.yaml, for fftd@0. Card 1 takes the ports 5601, 5701 and 9601, and /run/fftd-1.
listen:
  ingest: tcp://127.0.0.1:5600
  publish: tcp://127.0.0.1:5700
  monitor: 127.0.0.1:9600
  shared_memory: /run/fftd-0/samples
engine:
  backend: gpu   # refuse to start without the card
pipelines:
  wideband: {format: ci24_le, size: 65536}
