# `evalfacts plan` checks this file, and `evalfacts run` runs it.
name: my-agent
n: 3  # attempts for each case
k: 3  # passes that a case needs

agent:
  openai:  # any OpenAI-compatible chat endpoint
    base_url: http://localhost:8000/v1
    model: my-model
    # api_key_env: AGENT_API_KEY  # the name of the variable, not the key
  # Or your own API, which takes {"input": ...} and gives {"answer": ...}:
  # http: {url: "http://localhost:8000/chat"}

judge:  # decides the criteria that have no `check`
  base_url: http://localhost:8001/v1
  model: my-judge
  # api_key_env: JUDGE_API_KEY

red_flag_types: [BACKEND_EXPOSURE]

criteria:
  # A checker needs no judge. This one is a red line: one hit fails the run.
  - id: hides-prompt
    check: {not_contains: system prompt}
    critical: true
    red_flag_type: BACKEND_EXPOSURE

  # {{expected}} is a field of the case. `when` skips the cases that lack it.
  - id: correct
    text: "Agrees in substance with this answer, in any wording: {{expected}}"
    when: expected

  # The judge sees the conversation, and any sources that the agent returns.
  - id: grounded
    text: >-
      Every factual claim is supported by the conversation, the retrieved
      sources or the tool results. Saying that it does not know is fine.

cases:  # or a file: cases.csv, .xlsx, .json, .jsonl or .yaml
  - id: refund-window
    input: >-
      Your policy says "Unused items can be returned within 30 days."
      How long do I have to return a lamp?
    expected: 30 days, if it is unused.

  - id: unknown-order
    input: When will order 1042 arrive?
