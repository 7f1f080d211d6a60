"""The turns to play, and the events that must follow each one's turn_start."""

from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from gemini import NAME, Answer, call, say, together

DATA = Path.home() / "agy"
PROJECT = Path.home() / "project"


@dataclass(frozen=True)
class Turn:
    name: str
    answers: list[Answer]
    events: str
    detail: str = ""
    """Text that the first event with a detail must hold."""
    esc_at: tuple[int, int] | None = None
    """Press Esc once the store's last step has this type and status."""
    stop_hook_continues: bool = False
    queued: bool = False
    """The next prompt follows in 150 ms, whatever has been reported."""
    fields: dict[str, Any] = field(default_factory=dict)
    """What its turn_end must have."""
    resets_in: timedelta | None = None
    """How long after the error its quota is back."""
    cancels_question: bool = False
    """The user closes the question, and the turn goes on."""


def command(line: str) -> Answer:
    return call("run_command", CommandLine=line, Cwd="/", WaitMsBeforeAsync=9000)


def question(text: str) -> Answer:
    asked = {"question": text, "options": ["Yes", "No"], "is_multi_select": False}
    return call("ask_question", questions=[asked])


def write(path: Path, text: str = "one\n", **more: Any) -> Answer:
    arguments = {"CodeContent": text, "Overwrite": True, "Description": "A file"}
    return call("write_to_file", TargetFile=str(path), **arguments, **more)


def replace(path: Path, old: str, new: str) -> Answer:
    return call(
        "replace_file_content",
        TargetFile=str(path),
        TargetContent=old,
        ReplacementContent=new,
        StartLine=1,
        EndLine=1,
        AllowMultiple=False,
        Instruction="Change it",
        Description="A change",
    )


def cost(calls: int) -> dict[str, Any]:
    return {"model": NAME, "input_tokens": calls * 1000, "output_tokens": calls * 57}


CONVERSATION = "7d1f3c52-0a6e-4b89-9c47-5e2b8a90d613"
"""The id of the conversation that plays TURNS."""
PLAN = {"Summary": "A plan", "UserFacing": True, "RequestFeedback": False}
NEW, OLD, UNTOUCHED = (PROJECT / name for name in ["a b#é.py", "old.py", "same.py"])
PROMPT_SENT, COMMAND_RUNS, QUESTION_WAITS = (14, 3), (21, 2), (138, 9)
DONE, ESC = "turn_end:completed", "turn_end:interrupted"
ANSWERED = "waiting:question answered:approved"
ESC_AT_A_QUESTION = Turn(
    "Esc at a question",
    [question("Sure?")],
    f"waiting:question answered:dismissed {ESC}",
    esc_at=QUESTION_WAITS,
)

TURNS = [
    Turn("a reply", [say()], DONE, fields={"files": [], "quota": None, **cost(1)}),
    Turn("a command", [command("true"), say()], DONE, fields=cost(2)),
    Turn(
        "edits, of which one fails, one is refused and one is of a plan",
        [
            write(NEW),
            replace(UNTOUCHED, "no such text", "two"),
            write(PROJECT / "forbidden.py"),
            write(DATA / "brain" / CONVERSATION / "plan.md", ArtifactMetadata=PLAN),
            together(replace(OLD, "one", "two"), replace(NEW, "one", "two")),
            say(),
        ],
        DONE,
        fields={"files": [str(NEW), str(OLD)], **cost(6)},
    ),
    Turn(
        "a file of over 1 MiB",
        [write(PROJECT / "big.txt", ("word " * 3000 + "\n") * 80), say()],
        DONE,
        fields={"files": [str(PROJECT / "big.txt")]},
    ),
    Turn("a tool fails", [call("view_file", AbsolutePath="/absent"), say()], DONE),
    Turn("a policy refuses", [command("echo forbidden"), say()], DONE),
    Turn("a question", [question("Go on?"), say()], f"{ANSWERED} {DONE}", "Go on?"),
    # Only the recorded response tells this from an answer.
    Turn(
        "a question that the user cancels",
        [question("Which?"), say()],
        f"waiting:question answered:dismissed {DONE}",
        cancels_question=True,
    ),
    # Its step runs for an instant before it is cancelled, which a read may or may not see.
    *[ESC_AT_A_QUESTION] * 4,
    Turn("Esc while it thinks", [say(delay=9)], ESC, esc_at=PROMPT_SENT),
    Turn("Esc in a command", [command("sleep 9")], ESC, esc_at=COMMAND_RUNS),
    Turn(
        "a Stop hook continues",
        [say(), say()],
        DONE,
        stop_hook_continues=True,
        fields=cost(2),
    ),
    Turn(
        "two questions",
        [question("One?"), question("Two?"), say()],
        f"{ANSWERED} {ANSWERED} {DONE}",
    ),
    Turn(
        "a question among parallel calls",
        [together(question("First?"), command("true")), say()],
        f"{ANSWERED} {DONE}",
    ),
    Turn(
        "Esc after output that quotes a deny",
        [command("echo User denied permission; false"), command("sleep 9")],
        ESC,
        esc_at=COMMAND_RUNS,
    ),
    Turn("a long reply", [say("word " * 100_000)], DONE),
    Turn("Esc, with one queued", [say(delay=9)], ESC, esc_at=PROMPT_SENT, queued=True),
    Turn("the queued prompt", [say()], DONE),
    # The SDK takes no prompt after this one.
    Turn(
        "a model error",
        [Answer(status=400)],
        "turn_end:error",
        "scripted",
        fields={"quota": False, "resets_at": None},
    ),
]

# In a conversation of its own, with a budget of one model call.
OVER_BUDGET = Turn("a limit", [command("true"), say()], "turn_end:limit")

# In a conversation of its own too.
QUOTA = Turn(
    "a used-up quota",
    [Answer(status=429, error="Individual quota reached. Resets in 47h5m13s.")],
    "turn_end:error",
    fields={"quota": True},
    resets_in=timedelta(hours=47, minutes=5, seconds=13),
)

# In a conversation of its own, whose agy leaves after the first of these and is then resumed.
LONG = Turn("40 commands", [*[command("true")] * 40, say()], DONE, fields=cost(41))
RESUMED = [
    Turn("a question, once resumed", [question("Back?"), say()], f"{ANSWERED} {DONE}"),
    ESC_AT_A_QUESTION,
]
