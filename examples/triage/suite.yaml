# Two versions of a bot that sorts support tickets. The tickets and both sets of answers are made
# up, and are stored in the case file, so no key is needed.
name: triage
cases: cases.csv
targets:
  current: {type: recorded, output: current}
  shorter-prompt: {type: recorded, output: shorter}
evaluators:
  - {type: label, path: topic}
  - {type: fields, ignore: [summary], tolerance: {amount: 0.01}}
  - {type: similar, path: summary, method: rouge_l}
gate:
  metrics: [accuracy]
