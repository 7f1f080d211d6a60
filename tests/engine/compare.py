"""Plays the turns on Google's engine, and compares what `agy-hookd watch` reports.

The engine writes the conversation stores. Start this through `run`, beside it.
"""

import asyncio
import contextlib
import fcntl
import json
import socket
import struct
import subprocess
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from cli_files import Conversation
from gemini import NAME, Model
from google.antigravity import Agent, LocalAgentConfig, models, types
from google.antigravity.hooks import hooks, policy
from turns import (
    CONVERSATION,
    DATA,
    LONG,
    OLD,
    OVER_BUDGET,
    PROJECT,
    QUOTA,
    RESUMED,
    TURNS,
    UNTOUCHED,
    Turn,
)

ENDS_OF_A_TURN = (
    types.AntigravityCancelledError,
    types.AntigravityConnectionError,
    types.AntigravityExecutionError,
)


class Watcher:
    def __init__(self, binary: str) -> None:
        self.events: list[dict[str, Any]] = []
        self.process = subprocess.Popen(
            [binary, "watch", "--json", "--data-dir", DATA],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        self.process.stderr.readline()
        threading.Thread(target=self.read, daemon=True).start()

    def read(self) -> None:
        for line in self.process.stdout:
            self.events.append(json.loads(line))

    def names(self) -> list[str]:
        return [":".join(filter(None, [e["event"], e["reason"]])) for e in self.events]

    def count(self, event: str) -> int:
        return sum(seen["event"] == event for seen in self.events)


async def until(condition: Callable[[], bool]) -> None:
    async def poll() -> None:
        while not condition():
            await asyncio.sleep(0.005)

    await asyncio.wait_for(poll(), 30)


def is_forbidden(call: Any) -> bool:
    return "forbidden" in str(call)


async def play(
    name: str,
    turns: list[Turn],
    watcher: Watcher,
    is_killed: bool = False,
    **options: Any,
) -> None:
    """No question is answered before the watcher has reported it."""
    model, conversation, continues = Model(), Conversation(DATA, name), []

    def is_waiting() -> bool:
        return watcher.count("waiting") > watcher.count("answered")

    @hooks.on_interaction
    async def answer(_: Any) -> Any:
        if turn.esc_at:
            await asyncio.Future()
        await until(is_waiting)
        if turn.cancels_question:
            return types.QuestionHookResult(responses=[], cancelled=True)
        choice = types.QuestionResponse(selected_option_ids=["1"])
        return types.QuestionHookResult(responses=[choice])

    @hooks.stop
    async def stop(_: Any) -> Any:
        if not continues:
            return types.StopHookResult()
        go_on = types.StopDecision.CONTINUE
        return types.StopHookResult(decision=go_on, reason=continues.pop())

    async def send(prompt: str) -> None:
        with contextlib.suppress(*ENDS_OF_A_TURN):
            await (await agent.chat(prompt)).text()

    def is_time_for_esc() -> bool:
        return (
            not model.script
            and conversation.last_step()[1:] == turn.esc_at
            and is_waiting() == ("waiting" in turn.events)
        )

    endpoint = models.GeminiAPIEndpoint(base_url=model.url, api_key="none")
    tools = types.BuiltinTools
    config = LocalAgentConfig(
        models=[
            types.ModelTarget(name=NAME, types=[kind], endpoint=endpoint)
            for kind in types.ModelType
        ],
        conversation_id=conversation.id,
        session_continuation_mode=types.SessionContinuationMode.CREATE_OR_RESUME,
        app_data_dir=str(DATA),
        save_dir=str(conversation.store.parent),
        workspaces=["/"],
        capabilities=types.CapabilitiesConfig(
            agent_behavior=types.AgentBehavior.INTERACTIVE,
            enabled_tools=[
                tools.ASK_QUESTION,
                tools.RUN_COMMAND,
                tools.VIEW_FILE,
                tools.CREATE_FILE,
                tools.EDIT_FILE,
            ],
        ),
        policies=[
            policy.deny("run_command", when=is_forbidden),
            policy.deny(tools.CREATE_FILE.value, when=is_forbidden),
            policy.allow_all(),
        ],
        hooks=[answer, stop],
        **options,
    )
    ends, closes = watcher.count("turn_end"), watcher.count("conversation_close")
    async with Agent(config) as agent:
        for ended, turn in enumerate(turns, ends + 1):
            model.script = list(turn.answers)
            continues += ["Keep going."] * turn.stop_hook_continues
            conversation.start_turn()
            sending = asyncio.create_task(send(turn.name))
            if turn.esc_at:
                await until(is_time_for_esc)
                # Afterwards, a quicker Esc at a dialog looks like agy's own doing.
                await asyncio.sleep(0.15)
                await agent.conversation.cancel()
            await asyncio.wait_for(sending, 30)
            conversation.end_turn()
            if turn.queued:
                await asyncio.sleep(0.15)
            else:
                await until(lambda ended=ended: watcher.count("turn_end") >= ended)
        left = conversation.files() if is_killed else {}
    for path, content in left.items():
        path.write_bytes(content)
    conversation.close()
    await until(lambda: watcher.count("conversation_close") > closes)


async def play_and_resume(name: str, watcher: Watcher) -> None:
    await play(name, [LONG], watcher, is_killed=True)
    log = DATA / "conversations" / f"{name}.db-wal"
    if log.stat().st_size < 30 << 20:
        raise AssertionError(f"the engine left a log of only {log.stat().st_size}")
    await play(name, RESUMED, watcher)


def wrong_fields(turn: Turn, end: dict[str, Any], began: datetime) -> dict[str, Any]:
    """The fields of a turn_end that are not as they should be."""
    wrong = {name: end[name] for name, due in turn.fields.items() if end[name] != due}
    if turn.resets_in:
        # The error lies between the start of the play and the event, and is rounded up.
        latest = datetime.fromisoformat(end["time"]) + timedelta(seconds=1)
        reset = end["resets_at"] and datetime.fromisoformat(end["resets_at"])
        if not reset or not began <= reset - turn.resets_in <= latest:
            wrong["resets_at"] = end["resets_at"]
    return wrong


def compare(turns: list[Turn], watcher: Watcher, began: datetime) -> list[bool]:
    """Prints a line for each turn, and returns which of them were right."""
    names, events = watcher.names(), list(watcher.events)
    if "conversation_open" in names[1:]:
        # The close and the open around a resume belong to no turn.
        resumed = names.index("conversation_open", 1)
        del names[resumed - 1 : resumed + 1], events[resumed - 1 : resumed + 1]
    starts = [at for at, name in enumerate(names) if name == "turn_start"]
    framed = starts[:1] == [1] and len(starts) == len(turns)
    framed &= names[0] == "conversation_open"
    results = []
    for turn, start, end in zip(turns, starts, [*starts[1:], -1], strict=False):
        seen = " ".join(names[start + 1 : end])
        detail = next((e["detail"] for e in events[start:end] if e["detail"]), "")
        wrong = wrong_fields(turn, events[end - 1], began)
        results.append(seen == turn.events and turn.detail in detail and not wrong)
        print(f"{'ok  ' if results[-1] else 'FAIL'} {turn.name}: {seen}", wrong or "")
    if not framed:
        print("FAIL the turns are not framed as they were played:", *names)
    return results if framed else [*results, False]


def is_doctor_right(binary: str, played: list[Turn]) -> bool:
    """Whether `doctor` finds the turns again in the stores alone."""
    reasons = Counter(turn.events.rsplit(":", 1)[1] for turn in played)
    each = ", ".join(f"{count} {reason}" for reason, count in sorted(reasons.items()))
    expected = f"{len(played)} turns in them: {each}"
    command = [binary, "doctor", "--data-dir", DATA]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    print(f"ok   doctor: {expected}" if expected in said else f"FAIL doctor: {said}")
    return expected in said


def raise_loopback() -> None:
    set_flags, up = 0x8914, 0x1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def main() -> int:
    raise_loopback()
    budget = {"budget_config": types.BudgetConfig(max_model_calls=1)}
    results, played = [], []
    PROJECT.mkdir()
    for file in (OLD, UNTOUCHED):
        file.write_text("one\n")
    for turns, session in [
        (TURNS, partial(play, CONVERSATION, TURNS)),
        ([OVER_BUDGET], partial(play, str(uuid.uuid4()), [OVER_BUDGET], **budget)),
        ([QUOTA], partial(play, str(uuid.uuid4()), [QUOTA])),
        ([LONG, *RESUMED], partial(play_and_resume, str(uuid.uuid4()))),
    ]:
        watcher, began = Watcher(sys.argv[1]), datetime.now(UTC)
        try:
            asyncio.run(session(watcher))
        finally:
            watcher.process.kill()
            results += compare(turns, watcher, began)
            played += turns
    results.append(is_doctor_right(sys.argv[1], played))
    print(f"engine: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
