"""A guess at a plan's tokens and cost, from the length of its text. Nothing is called.

It cannot see an agent's own prompt, retrieval, tool calls or reasoning, nor how long a recorded answer is.
"""

from evalfacts.rules.cost import priced
from evalfacts.rules.rubric import is_observable, needs_model
from evalfacts.v1.planner_pb2 import PlanContent
from evalfacts.v1.spend_pb2 import Spend, Spending
from evalfacts.v1.suite_pb2 import Case, Suite

# Of UTF-8, which brings English and Chinese close.
_TOKEN_BYTES = 4
_ANSWER_TOKENS = 300
# The judge's standing instructions, and what it writes for a call and for each criterion.
_PROMPT_TOKENS = 300
_VERDICT_TOKENS = 30
_NOTE_TOKENS = 50


class Estimate:
    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._system = _tokens(suite.agent.openai.system)
        self._prompt = _PROMPT_TOKENS + _tokens(suite.judge.instructions)
        self._rules = [rule for rule in suite.criteria if needs_model(rule) and is_observable(rule)]
        self._rubrics: dict[str, list[int]] = {}
        self._agent, self._judge = Spending(), Spending()

    def add(self, case: Case, attempts: int, judge_calls: int) -> None:
        """`judge_calls` is for one attempt."""
        said = _tokens(case.input) + sum(_tokens(message.content) for message in case.messages)
        # Each turn is sent with all that came before it.
        for turn in case.turns or [""]:
            said += _tokens(turn)
            self._agent.input_tokens += attempts * (self._system + said)
            self._agent.output_tokens += attempts * _ANSWER_TOKENS
            said += _ANSWER_TOKENS
        if judge_calls:
            rules = self._rubric(case.intent) + [
                _tokens(own.text) for own in case.criteria if needs_model(own)
            ]
            call = self._prompt + said + _tokens(case.fields.get("expected", ""))
            self._judge.input_tokens += attempts * (judge_calls * call + sum(rules))
            self._judge.output_tokens += attempts * (
                judge_calls * _VERDICT_TOKENS + len(rules) * _NOTE_TOKENS
            )

    def _rubric(self, intent: str) -> list[int]:
        """The tokens of each rule that the judge may be shown."""
        if intent not in self._rubrics:
            rules = (rule for rule in self._rules if not (intent and rule.intents) or intent in rule.intents)
            self._rubrics[intent] = [_tokens(rule.id + rule.text) for rule in rules]
        return self._rubrics[intent]

    def spend(self, plan: PlanContent) -> Spend:
        self._agent.calls, self._judge.calls = plan.agent_calls, plan.judge_calls
        return priced(self._agent if plan.agent_calls else Spending(), self._judge, self._suite.prices)


def _tokens(text: str) -> int:
    return -(-len(text.encode()) // _TOKEN_BYTES)
