"""The guard's checks, cheapest first."""

from typing import Literal, NamedTuple, TypeAlias

from shellgames.backends.contract import Reply, Request
from shellgames.backends.question import Question
from shellgames.guard.classifier import classification, is_in_role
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


PASSED = Verdict("benign", "passed the structural checks")


class Guard:
    """`instructions` is the generator's own prompt, which must never be shown."""

    def __init__(self, mode: GuardMode, instructions: str) -> None:
        self.mode = mode
        self._instructions = instructions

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
        if self.mode == "structural" or not output:
            return PASSED
        return classification(question.command, question.inputs, output)


def classified(reply: Reply) -> Verdict:
    return Verdict("benign" if is_in_role(reply) else "out_of_role", "classifier")
