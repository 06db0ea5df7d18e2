# mayfly submit --wait examples/job.yaml
command: |
  sort names.txt | sed "s/^/$GREETING, /" | tee out/greetings.txt
  echo "{\"greeted\": $(wc -l < names.txt)}" > result.json
env: {GREETING: Hello}
inputs:
  names.txt:
    text: |
      Grace
      Ada
      Edsger
limits: {cpu: 0.5, memory: 64MiB, disk: 16MiB, timeout: 30s}
labels: {example: greetings}
