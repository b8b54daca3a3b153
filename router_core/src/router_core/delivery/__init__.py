"""Nothing accepted is lost: the inbox, the turns and the outbox of a channel.

Each works from queues in memory and writes ahead to the store, where one piece of work becomes the next in
a single transaction. Whoever holds the channel next reads the unfinished work back.
"""
