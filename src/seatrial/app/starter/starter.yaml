# Run this with: seatrial run starter.yaml
name: starter
description: Routes a customer's message to a team.

cases:
  file: starter_cases.csv

# The first target is the baseline. Each other one is a candidate.
targets:
  current: {type: python, function: "starter_bot.py:current"}
  proposed: {type: python, function: "starter_bot.py:proposed"}
  # A model, in place of a function:
  # proposed:
  #   type: chat
  #   model: anthropic/claude-haiku-4-5
  #   system: "Reply with one word: billing, shipping or account."

evaluators:
  - {type: equals, case_sensitive: false}

# Blocks when a case that passed now fails every time. Past about 100 cases, drop this
# line to get the statistical gate, which speaks for all the cases that these stand for.
gate: {no_new_failures: true}
