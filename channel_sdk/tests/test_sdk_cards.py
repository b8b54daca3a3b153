from channel_sdk.cards import attachment_lines, quoted_lines


def test_parts_of_the_wrong_type_are_skipped():
    card = {"pretext": None, "title": "Disk", "text": ["x"], "fields": ["x", {"title": "Free", "value": 0}]}
    assert attachment_lines(card) == ["Disk", "Free: 0"]
    assert attachment_lines({"fields": "none"}) == []


def test_quoted_lines_hold_no_command_or_mention():
    assert quoted_lines("!new\r@bot, ask ops@example.org") == ["> !new", "> bot, ask ops@example.org"]
