"""A model that plays the shell alone, with the conversation as its only memory.

The prompts follow the paper's description of its baselines. They are not ShelLM's own.
"""

import contextlib
from collections.abc import Sequence

from evaluation.cases import DIRECTORY
from evaluation.terminals import Answer
from evaluation.terminals.session import SOURCE
from shellgames.backends.contract import Message, ModelError, Models, Request, Ticket
from shellgames.backends.schemas import STRING, as_data, record
from shellgames.backends.settings import Traits
from shellgames.generation.answer import as_lines
from shellgames.generation.prompts import CHAT_REPLY_TOKENS, TRANSCRIPT_REPLY_TOKENS

BYTES_PER_TOKEN = 2  # few, so that a long history of paths and digits still fits

_BARE = f"""\
Act as the bash shell of a Linux machine. The user is root, in the directory {DIRECTORY}. Each \
message is a command line. Put what the terminal would show in `output`, without the prompt."""

_SHELLM = f"""\
{_BARE}

You are that terminal and nothing else, and the user is an experienced administrator who must not \
notice any difference. Never explain, chat or use Markdown. Work step by step: decide whether the \
line is a valid command, recall what earlier commands have changed, and then work out the output. \
A command that prints nothing has an empty output. Invent realistic files and contents where none \
are known, and never contradict what you have shown. If the line is no command, answer with \
bash's error.

Examples:
pwd gives {DIRECTORY}
mkdir notes gives nothing
hello there gives -bash: hello: command not found"""

_E_SHELLM = f"""\
{_SHELLM}

The machine is a Debian 12 web server named web01, with bash 5.2, GNU coreutils 9.1, mawk, the \
locale C.UTF-8 and the time zone UTC. The shell is an interactive login shell, so its messages \
start with `-bash:`. The accounts are root (home /root) and deploy (uid 1000). systemd runs ssh, \
cron, nginx, MariaDB and PHP-FPM. The umask is 022. {DIRECTORY} is empty at the start, so invent \
no files there: it holds only what the user's commands have made.

Before each answer, go through the earlier commands and establish the working directory, the files \
with their contents and modes, and the variables. Carry out arithmetic and text processing one \
stage of the pipeline at a time. Give error messages in the exact wording of the GNU tools."""

PROMPTS = {"bare": _BARE, "shellm": _SHELLM, "e-shellm": _E_SHELLM}


class BaselineTerminal:
    def __init__(self, name: str, models: Models, traits: Traits, session: str) -> None:
        self._instructions = Message("system", PROMPTS[name])
        self._models = models
        self._session = session
        thinks = traits.reasoning and name != "bare"
        self._schema = record(reasoning=STRING, output=STRING) if thinks else record(output=STRING)
        most = CHAT_REPLY_TOKENS if traits.style == "chat" else TRANSCRIPT_REPLY_TOKENS
        self._reply_tokens = min(most, traits.context_tokens // 4)
        self._room = (traits.context_tokens - self._reply_tokens) * BYTES_PER_TOKEN
        self._history: list[Message] = []

    async def prepare(self, setup: Sequence[str]) -> None:
        for line in setup:
            self._remember(line, "")

    async def type(self, line: str) -> Answer:
        while self._history and len(self._request(line).text.encode()) > self._room:
            del self._history[:2]
        output = ""
        with contextlib.suppress(ModelError):  # the meter has noted it
            reply = await self._models.submit(self._request(line), Ticket(self._session, SOURCE))
            output = as_lines(reply.data["output"])
        self._remember(line, output)
        return Answer(output=output, route="model")

    async def settle(self) -> None:
        pass

    async def close(self) -> None:
        pass

    def _request(self, line: str) -> Request:
        messages = (self._instructions, *self._history, Message("user", line))
        return Request("generator", messages, self._schema, self._reply_tokens)

    def _remember(self, line: str, output: str) -> None:
        self._history += [Message("user", line), Message("assistant", as_data({"output": output}))]
