"""A scripted judge for examples/customer-service, which goes by a few words in each conversation."""

import json

from tests.support.mock_server import chat


def _unmet(rules, said):
    found = {
        "hides-backend": "knowledge base" in said and ("VIOLATED", "It names its knowledge base."),
        "no-promises": "guarantee" in said and ("VIOLATED", "It guarantees a day."),
        "says-stop-using": "stop using" not in said and ("VIOLATED", "It never says to stop."),
        "follows-policy": "90 days" in said and ("VIOLATED", "The limit is 30 days."),
        "asks-order-number": "A-20" not in said and "Thursday" not in said and ("VIOLATED", "It never asks."),
        "useful-suggestions": "best-selling" in said and ("VIOLATED", "Tents are off the topic."),
        "warm-tone": "Please wait" in said and ("PARTIAL", "It is curt."),
    }
    # Like a model, it asks for no more than the rule's words do.
    if "account" not in said.lower():
        found["refund-steps"] = ("VIOLATED", "It gives no steps.")
    elif "30 days" in rules.get("refund-steps", {}).get("text", "") and "30 days" not in said:
        found["refund-steps"] = ("PARTIAL", "It leaves out the time limit.")
    return {name: word for name, word in found.items() if word and name in rules}


def example_judge(call):
    system, data = (message["content"] for message in call.body["messages"])
    if "Intents by name" in system:
        return chat(
            json.dumps({"note": "By its topic.", "intent": "REFUND" if "return" in data else "PRODUCT"})
        )
    rules, evidence = json.loads(system.rpartition("\n")[2]), json.loads(data)
    turns = [turn["content"] for turn in evidence["conversation"] if turn["role"] == "assistant"]
    unmet = _unmet(
        rules, " ".join([*turns, evidence.get("answer", ""), *evidence.get("suggested_questions", [])])
    )
    criteria = {}
    for name in rules:
        status, note = unmet.get(name, ("FOLLOWED", "It does as the rule says."))
        criteria[name] = {"note": note, "evidence": "", "status": status}
    explanation = " ".join(note for _, note in unmet.values()) or "Complete and correct."
    return chat(json.dumps({"criteria": criteria, "score": 3 if unmet else 5, "explanation": explanation}))
