"""The rules that hold in a `World` after every step, and once all its work has been let finish."""

from collections import Counter

from chat_model import where

CONVERSATIONS = [("group", None), ("group", "t1"), ("group", "t2"), ("dm", None)]


def finish(world, *effects):
    """Store every plan, and let these effects, or all, succeed until none is left."""
    for _ in range(10_000):
        world.commit()
        tasks = [task for task in world.runnable() if task.effect in effects or not effects]
        if not (tasks or world.plans):
            return
        for task in tasks:
            world.step(task)
    raise AssertionError("the work never ends")


def check(world):
    check_store(world)
    check_memory(world)
    if not world.plans:
        check_nothing_waits_in_vain(world)


def check_store(world):
    """It holds what the model held when the last stored plan was made."""
    jobs, durable = world.jobs.values(), world.durable
    assert world.accepted - world.outcomes.keys() == {job.id for job in jobs if job.kind == "message"}
    turns = {job.id: job.body for job in jobs if job.kind == "turn"}
    triggered = {key for key, outcome in world.outcomes.items() if outcome == "triggered"}
    assert triggered - world.ended == turns.keys() == durable.turns.keys()
    for key, turn in durable.turns.items():
        assert [message["id"] for message in turns[key]["context"]] == [m.id for m in turn.context]
        stored_parts = *turns[key].get("earlier_parts", ()), turns[key]["message"]
        assert tuple(message["id"] for message in stored_parts) == turn.parts
        assert ("drop_reason" in turns[key], turns[key]["has_side_effect"]) == turn[-2:]
    pieces = [(job.id, job.kind == "failed") for job in jobs if job.kind in ("send", "failed")]
    assert pieces == [(key, piece.has_failed) for key, piece in durable.pieces.items()]
    assert sorted(world.values.values()) == sorted(durable.sessions.values())


def check_memory(world):
    model = world.model
    for conversation in CONVERSATIONS:
        assert list(world.chats.conversation_of(*conversation)[0]) == model.buffers[conversation]
    assert world.chats.shared.questions == len(model.questions)
    busy = [
        *(("turn", where(turn.message)) for turn in world.under_way("run")),
        *(("send", send.address.chat_id) for send in world.under_way("send")),
        *(("send", timer.chat_id) for timer in world.under_way("wake")),
        *(("message", item.message.chat_id) for item in world.under_way("screen", "answer")),
    ]
    assert len(busy) == len(set(busy))
    assert all(turn in turn.slots.owners for turn in world.at_agent)
    for slots, most in zip(world.slots, world.most_running, strict=True):
        assert sum(turn.slots is slots for turn in world.at_agent) <= most


def check_nothing_waits_in_vain(world):
    """With every plan stored, all work is under way or has a reason to wait."""
    model, turns, deciding = world.model, world.under_way("run"), world.under_way("screen", "answer")
    kinds = Counter(job.kind for job in world.jobs.values())
    messages = kinds["message"] + kinds["withdrawal"] + len(world.under_way("notify"))
    assert world.counts == (messages, kinds["turn"], kinds["send"], kinds["failed"])
    assert {turn for slots in world.slots for turn in slots.owners} <= set(turns)
    assert {arrival.id for arrival in world.suspects.owners} <= {item.id for item in deciding}
    assert {turn for turn in world.at_agent if turn.id in model.stopped} <= world.cancelled
    is_full = len(world.slots[world.agent].owners) >= world.limits[world.agent]
    sending = [send.address.chat_id for send in world.under_way("send")]
    sending += [timer.chat_id for timer in world.under_way("wake")]
    for conversation in CONVERSATIONS:
        unsent, waiting = model.unsent(conversation[0]), model.waiting(conversation[0])
        assert bool(unsent) == (conversation[0] in sending)
        if waiting and waiting[0] not in {item.id for item in deciding}:
            assert world.suspects.owners
            assert world.restarts[waiting[0]] >= 2
        if (queue := model.queue(conversation)) and queue[0] not in {turn.id for turn in turns}:
            assert not model.turns[queue[0]].is_dropped
            is_backed_up = len(unsent) >= world.policy.options.max_waiting_per_chat
            own = {turn for turn in turns if turn.message.chat_id == conversation[0]}
            has_its_share = len(own - {question.turn for question in model.questions}) >= 2  # of up to 3
            assert is_full or model.is_paused or is_backed_up or has_its_share


def check_all_ends(world):
    finish(world)
    check(world)
    assert not world.tasks
    assert {job.kind for job in world.jobs.values()} <= {"failed"}
    assert not any(slots.owners or slots.waiting for slots in (*world.slots, world.suspects))
