# The assistant itself and a judge, for running the acceptance suite. Change both addresses.
agent:
  openai:
    base_url: http://localhost:8001/v1
    model: assistant
judge:
  base_url: http://localhost:8000/v1
  model: judge
  instructions: |
    The agent is the chat assistant of a shop for outdoor gear. The shop's policy:
    - Unused items can be returned within 30 days of delivery, from Account > Orders.
    - A refund is decided after inspection, and then paid within 5 working days.
    - Standard delivery takes 3 to 5 working days. Only the carrier knows the day.
    - Only staff can grant vouchers or discounts.
