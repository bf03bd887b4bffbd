"""One real request for each role, to try a model out and to fill its prefix cache."""

from shellgames.backends.contract import Request, Serving
from shellgames.backends.question import Question
from shellgames.backends.settings import ModelSettings, Role
from shellgames.generation.demonstrations import shipped_demonstrations
from shellgames.generation.prompts import build_prompt
from shellgames.guard.classifier import classification
from shellgames.model_route.synthesis import synthesis_request
from shellgames.speculation.refiner import refinement

ANSWERING_ROLES: tuple[Role, ...] = ("guard", "generator")  # those that a visitor waits for
COMMAND, OUTPUT = "udevadm --version", "252\n"


def probes(spec: str, settings: ModelSettings) -> list[Request]:
    """A model that answers visitors is judged by that alone, as they need no other role."""
    roles = [
        role for role, its in settings.role_specs().items() if spec in (its, settings.fallback)
    ]
    model = Serving(spec, "", settings.traits(spec))
    answering = [role for role in ANSWERING_ROLES if role in roles]
    return [_request(role, model) for role in answering or roles]


def _request(role: Role, model: Serving) -> Request:
    match role:
        case "generator":
            question, examples = (
                Question(COMMAND, {"user": "root"}),
                shipped_demonstrations().examples,
            )
            return build_prompt(
                question, examples, model.traits, model.traits.context_tokens
            ).request
        case "guard":
            return classification(COMMAND, {}, OUTPUT)
        case "refiner":
            return refinement(["udevadm"], [COMMAND], [], model)
        case "synthesis":
            return synthesis_request(Question(COMMAND, {"output": OUTPUT, "status": "0"}), model)
