description: Variables with the names of Seatrial's own columns. Each test lacks some.
prompts:
  - >-
    {{ row_key }} {{ assertions }} {{ synthetic }} {{ Expected }} {{ input }} {{ target }}
    {{ choices }} {{ files }} {{ turns }} {{ simulated_user }} {{ state }} {{ tool_results }}
    {{ fixture }} {{ critical }} {{ tags }} {{ prompt_prefix }}.
providers: ["openai:chat:mock"]
defaultTest: {vars: {input: e}}
tests:
  - vars: {row_key: a, assertions: b, synthetic: c, Expected: d, target: f, choices: "g, h"}
    assert: [{type: javascript, value: "context.vars.Expected + context.vars.row_key == 'da'"}]
  - vars: {files: a.png, turns: b, simulated_user: c, state: d, tool_results: e, fixture: f}
    assert: [{type: python, value: "context['vars']['turns'] == 'b'"}]
  - vars: {critical: "yes", tags: critical, prompt_prefix: once}
  - vars: {other: a}
