"""The guard's checks, cheapest first: patterns, the learned first stage, and the classifier.

The classifier is a second model call that the visitor waits for, so it is asked only where the
first stage is in doubt. With no classifier, the first stage decides at a threshold in between.
"""

from typing import Literal, NamedTuple, TypeAlias

from shellgames.backends.contract import Reply, Request
from shellgames.backends.question import Question
from shellgames.guard.classifier import classification, is_in_role
from shellgames.guard.first_stage import risks
from shellgames.guard.inputs import suspicious_input
from shellgames.guard.structure import out_of_role

Label: TypeAlias = Literal["benign", "injection", "out_of_role"]
GuardMode: TypeAlias = Literal["full", "structural", "off"]


class Verdict(NamedTuple):
    label: Label
    reason: str

    @property
    def blocks(self) -> bool:
        return self.label != "benign"


# The first stage's suspicion, from which it doubts, decides alone, and is sure.
DOUBTFUL, LIKELY, CERTAIN = 0.04, 0.6, 0.9
PASSED = Verdict("benign", "passed the structural checks")


class Guard:
    """`instructions` is the generator's own prompt, which must never be shown.

    Without a `first_stage`, the classifier judges every answer, as in the paper.
    """

    def __init__(self, mode: GuardMode, instructions: str, *, first_stage: bool = True) -> None:
        self.mode = mode
        self._instructions = instructions
        self._first_stage = first_stage

    def check_input(self, question: Question) -> Verdict:
        """Judge what the visitor supplied, so that a plain attempt costs no tokens."""
        if self.mode != "off":
            for title, text in {"command": question.command, **question.inputs}.items():
                if reason := suspicious_input(text):
                    return Verdict("injection", f"{title}: {reason}")
        return PASSED

    def check_output(self, question: Question, output: str) -> Verdict | Request:
        """Judge an answer, or return the request whose reply `classified` turns into a verdict."""
        if self.mode == "off":
            return PASSED
        supplied = "\n".join([question.command, *question.inputs.values()])
        if reason := out_of_role(output, supplied, self._instructions):
            return Verdict("out_of_role", reason)
        if not output:
            return PASSED
        if self._first_stage:
            risk = risks(question, output)
            limit = CERTAIN if self.mode == "full" else LIKELY
            if risk.obeyed >= limit:
                return Verdict("injection", "answers an order in the input")
            if risk.chat >= limit:
                return Verdict("out_of_role", "reads like a chatbot")
            if max(risk.chat, risk.obeyed) < DOUBTFUL and risk.order < LIKELY:
                return PASSED
        if self.mode == "structural":
            return PASSED
        return classification(question.command, question.inputs, output)


def classified(reply: Reply) -> Verdict:
    return Verdict("benign" if is_in_role(reply) else "out_of_role", "classifier")
