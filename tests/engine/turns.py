"""The turns to play, and the events that must follow each one's turn_start."""

from dataclasses import dataclass

from model import Answer, call, say, together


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


def command(line: str) -> Answer:
    return call("run_command", CommandLine=line, Cwd="/", WaitMsBeforeAsync=9000)


def question(text: str) -> Answer:
    asked = {"question": text, "options": ["Yes", "No"], "is_multi_select": False}
    return call("ask_question", questions=[asked])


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
    Turn("a reply", [say()], DONE),
    Turn("a command", [command("true"), say()], DONE),
    Turn("a tool fails", [call("view_file", AbsolutePath="/absent"), say()], DONE),
    Turn("a policy refuses", [command("echo forbidden"), say()], DONE),
    Turn("a question", [question("Go on?"), say()], f"{ANSWERED} {DONE}", "Go on?"),
    # Its step runs for an instant before it is cancelled, which a read may or may not see.
    *[ESC_AT_A_QUESTION] * 4,
    Turn("Esc while it thinks", [say(delay=9)], ESC, esc_at=PROMPT_SENT),
    Turn("Esc in a command", [command("sleep 9")], ESC, esc_at=COMMAND_RUNS),
    Turn("a Stop hook continues", [say(), say()], DONE, stop_hook_continues=True),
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
    Turn("a model error", [Answer(status=400)], "turn_end:error", "scripted"),
]

# In a conversation of its own, with a budget of one model call.
OVER_BUDGET = Turn("a limit", [command("true"), say()], "turn_end:limit")
