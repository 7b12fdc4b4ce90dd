"""Tokens as money. A cost that is not known is absent, never 0."""

from evalfacts.v1.spend_pb2 import Prices, Spend, Spending

_PRICED_TOKENS = 1_000_000


def priced(agent: Spending, judge: Spending, prices: Prices) -> Spend:
    spend = Spend(agent=agent, judge=judge, currency=prices.currency)
    for part, price in ((spend.agent, prices.agent), (spend.judge, prices.judge)):
        if price.HasField("input") and (part.replies_with_usage or not part.replies_without_usage):
            part.cost = (part.input_tokens * price.input + part.output_tokens * price.output) / _PRICED_TOKENS
    paid = [part for part in (spend.agent, spend.judge) if part.calls]
    if (prices.HasField("agent") or prices.HasField("judge")) and all(part.HasField("cost") for part in paid):
        spend.cost = sum(part.cost for part in paid)
    return spend
